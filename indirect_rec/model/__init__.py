"""The base model's known items and users, and the contracts that build on them."""
