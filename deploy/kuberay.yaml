# A cluster for the KubeRay operator. Replace everything in capitals.
# This file has never been run on a real Kubernetes. Create the token's secret first:
#   kubectl create secret generic mucosa --from-literal=RAY_AUTH_TOKEN=$(openssl rand -hex 32)
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: mucosa
spec:
  rayVersion: "2.61.0"
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 300
    envFrom: &token [{secretRef: {name: mucosa}}]
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        volumes: &volumes [{name: pathology, persistentVolumeClaim: {claimName: YOUR-SHARED-DISK}}]
        containers:
          - &ray
            name: ray
            image: YOUR-REGISTRY/mucosa:0.2.0
            envFrom: *token
            volumeMounts: [{name: pathology, mountPath: /mnt/pathology}]
            resources: {limits: {cpu: "4", memory: 16Gi}}
  workerGroupSpecs:
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 20
      rayStartParams: {}
      template:
        spec:
          volumes: *volumes
          containers:
            - <<: *ray
              resources: {limits: {cpu: "16", memory: 32Gi}}
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          volumes: *volumes
          containers:
            - <<: *ray
              resources: {limits: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "1"}}
