"""Serving the grown catalogue elsewhere."""
