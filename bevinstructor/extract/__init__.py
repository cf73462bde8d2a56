"""Pictures to view and patch features."""
