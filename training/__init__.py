"""Sampling, training, evaluation and retraining."""
