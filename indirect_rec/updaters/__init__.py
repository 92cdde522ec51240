"""Methods that move an item's estimate towards its first events."""
