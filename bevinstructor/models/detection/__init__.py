"""3D detection, which supervises the BEV encoder."""
