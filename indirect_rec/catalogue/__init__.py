"""Ids, records and the live set of items."""
