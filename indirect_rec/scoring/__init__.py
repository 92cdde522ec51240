"""Finding items, estimating them, and scoring them for users."""
