defaults:
  - schema
  - compute: ray
  - _self_

data: ???
out: ???
