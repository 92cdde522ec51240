"""Reading a model and its data, and fitting a recommender to them."""
