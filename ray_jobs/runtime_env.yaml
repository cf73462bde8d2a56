# For a cluster that has Ray but not our packages:
#
#   ray job submit --working-dir . --runtime-env ray_jobs/runtime_env.yaml -- python ray_jobs/train.py ...
#
# Each node installs what the uploaded pyproject.toml lists, over its own packages. So a Ray or a PyTorch that is new
# enough is kept, and Ray refuses the job if its own version would change.
#
# It has been run only on a node that already had the dependencies.
pip:
  - ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}
config:
  setup_timeout_seconds: 1800  # PyTorch's CUDA build is several gigabytes
