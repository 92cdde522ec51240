"""Ordering lists by what is happening now, with a small model learned from the log."""
