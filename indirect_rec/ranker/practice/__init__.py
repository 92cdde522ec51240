"""Learning the ranker from a replay of the training log, on a model that has seen only its past."""
