"""A recommender's state, and explaining, changing and saving it."""
