# An autoscaling cluster on AWS, for `ray up cluster.yaml`. See docs/cluster.md.
# Replace everything in capitals. This file is validated offline; it has never been run on a real cloud.
cluster_name: mucosa
max_workers: 24
idle_timeout_minutes: 5
upscaling_speed: 2

provider:
  type: aws
  region: eu-central-1
  use_internal_ips: true
  # A stopped node would keep patients' pixels on its disk.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  # Build this image from deploy/Dockerfile, which pins every version.
  image: YOUR-REGISTRY/mucosa:0.2.0
  container_name: mucosa

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config: &private
      InstanceType: m7a.xlarge
      # The AMI needs Docker, and on GPU nodes also NVIDIA's driver.
      ImageId: YOUR-AMI
      # Without a group of your own, Ray makes one that opens SSH to the world.
      SecurityGroupIds: [YOUR-GROUP-OPEN-ONLY-TO-ITSELF-AND-YOUR-VPN]
      SubnetIds: [YOUR-PRIVATE-SUBNET]
      IamInstanceProfile: {Arn: YOUR-PROFILE-FOR-EC2-AND-THE-BUCKET}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 100, Encrypted: true}
  # These nodes tile and search. Spot instances are safe here, because a lost task is run again.
  cpu:
    min_workers: 0
    max_workers: 20
    resources: {CPU: 16}
    node_config:
      <<: *private
      InstanceType: c7a.4xlarge
      InstanceMarketOptions: {MarketType: spot}
  # These nodes train and serve.
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 16, GPU: 1}
    node_config:
      <<: *private
      InstanceType: g6.4xlarge

# Create the token with `ray get-auth-token --generate`.
file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token

# These are empty because Ray's defaults would install a nightly build.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --num-cpus=0 --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
