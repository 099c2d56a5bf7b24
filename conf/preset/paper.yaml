# @package _global_
preset: paper
test_share: 0.3
balance: true
stain_jitter: false
watch_share: 0
