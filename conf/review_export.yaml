defaults:
  - schema
  - compute: local
  - _self_

data: ???
out: ???
