defaults:
  - schema
  - compute: auto
  - strategy: patch_448
  - _self_

data: ???
out: ???
