"""Neighbour search over content."""
