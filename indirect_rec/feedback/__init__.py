"""Learning from an item's first events."""
