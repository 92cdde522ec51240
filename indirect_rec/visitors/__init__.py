"""Users the base model has not met."""
