"""Filters, top-n, quotas and exploration."""
