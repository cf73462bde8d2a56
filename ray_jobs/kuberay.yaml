# Trains on 8 GPUs with KubeRay 1.6 or later:  kubectl apply -f ray_jobs/kuberay.yaml
#
# It needs a ReadWriteMany claim named `shared`, with a clone of this repository at bevinstructor/ and the output of
# `prepare` at r2r/. The base model is downloaded to huggingface/ there.
#
# Never run on Kubernetes. Its field names were compared with KubeRay's API, and its job's settings load.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: bevinstructor-train
spec:
  entrypoint: python ray_jobs/train.py r2r_7b data=/shared/r2r out=/shared/runs/a workers=8 resume=true
  backoffLimit: 3  # each retry gets a new cluster, and carries on from the last checkpoint
  shutdownAfterJobFinishes: true
  runtimeEnvYAML: |
    working_dir: /shared/bevinstructor
    pip:
      - ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}
    config:
      setup_timeout_seconds: 1800
    env_vars:
      HF_HOME: /shared/huggingface
  submitterPodTemplate:  # runs `ray job submit`, which uploads the clone
    spec:
      restartPolicy: Never
      volumes: &volumes
        - name: shared
          persistentVolumeClaim: {claimName: shared}
      containers:
        - name: submitter
          image: &image rayproject/ray:2.61.0-py314-gpu
          volumeMounts: &mounts
            - {name: shared, mountPath: /shared}
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # the driver runs here, and no worker
      template:
        spec:
          volumes: *volumes
          containers:
            - name: head
              image: *image
              volumeMounts: *mounts
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpus
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            volumes: *volumes
            containers:
              - name: worker
                image: *image
                volumeMounts: *mounts
                resources:
                  limits: {cpu: "16", memory: 128Gi, nvidia.com/gpu: "4"}
