"""Columns to features."""
