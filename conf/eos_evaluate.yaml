defaults:
  - schema
  - compute: auto
  - _self_

data: ???
model: starter
out: ???
