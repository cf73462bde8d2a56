"""A small procedural world, and the whole pipeline run on it."""
