# @package _global_
preset: default
