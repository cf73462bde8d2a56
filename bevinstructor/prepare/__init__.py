"""Users' files to shards and a panorama store."""
