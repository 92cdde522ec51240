"""Filters, top-n, policies and the lists that come of them."""
