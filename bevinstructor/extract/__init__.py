"""Users' pictures to view features and patch maps."""
