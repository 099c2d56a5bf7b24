defaults:
  - schema
  - compute: ray
  - _self_

out: runs/server
