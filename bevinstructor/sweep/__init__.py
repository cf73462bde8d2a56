"""A sweep's search space, its trials and its results. `cluster.sweep` runs it on Ray Tune."""
