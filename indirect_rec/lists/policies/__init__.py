"""Policies, which change a list after filters and top-n."""
