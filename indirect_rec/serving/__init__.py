"""A recommender's state, and scoring, explaining and changing it."""
