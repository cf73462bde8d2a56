"""Followers, which walk where an instruction says."""
