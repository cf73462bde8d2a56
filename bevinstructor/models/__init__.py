"""The speaker's network."""
