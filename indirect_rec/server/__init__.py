"""The HTTP service behind `indirect-rec serve`. docs/service.md describes it."""
