"""Routes, graphs, shards, the panorama store and batches."""
