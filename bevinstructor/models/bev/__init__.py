"""The bird's-eye-view encoder (Eq. 4 and 5)."""
