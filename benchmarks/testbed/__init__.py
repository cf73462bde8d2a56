"""Real servers on this machine, for the fault benchmark and the cluster's tests: Ray nodes, MLflow and an S3 store."""
