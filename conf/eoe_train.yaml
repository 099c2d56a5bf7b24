defaults:
  - schema
  - compute: auto
  - strategy: patch_448
  - preset: default
  - _self_

data: ???
out: ???
