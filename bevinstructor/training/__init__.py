"""The training loop, its DeepSpeed engine, checkpoints and MLflow."""
