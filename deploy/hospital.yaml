# A hospital's own machines, for `ray up deploy/hospital.yaml`. Nothing here needs the internet:
# load the image on each machine first (`docker load`), and give training a local file in weights=.
# Replace everything in capitals. This file is validated offline; it has never been run on real machines.
cluster_name: mucosa

provider:
  type: local
  head_ip: YOUR-HEAD
  worker_ips: [YOUR-FIRST-WORKER, YOUR-SECOND-WORKER]

auth:
  ssh_user: YOUR-USER

min_workers: 2
max_workers: 2

docker:
  image: mucosa:0.2.0
  container_name: mucosa
  pull_before_run: false
  run_options:
    # This disk holds slides, models and results. It must have the same path on every machine.
    - --volume /mnt/pathology:/mnt/pathology
    - --env HF_HUB_OFFLINE=1

# Create the token with `ray get-auth-token --generate`.
file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token

setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --num-cpus=0 --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
