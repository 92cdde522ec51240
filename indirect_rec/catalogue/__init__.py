"""The live set of items."""
