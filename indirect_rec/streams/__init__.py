"""Models that learn one event at a time."""
