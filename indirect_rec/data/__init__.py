"""The caller's ids, records, events and times, read into plain arrays."""
