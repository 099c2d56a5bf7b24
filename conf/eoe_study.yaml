defaults:
  - schema
  - compute: ray
  - preset: default
  - _self_

data: ???
out: ???
