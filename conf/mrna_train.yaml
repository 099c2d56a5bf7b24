defaults:
  - schema
  - compute: auto
  - _self_

data: ???
out: ???
