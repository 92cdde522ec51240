"""Content to an estimate for a new item."""
