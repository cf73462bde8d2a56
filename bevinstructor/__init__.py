"""Turns the panoramas along a route into directions."""
