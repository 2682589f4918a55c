"""Live streams, saved for retraining."""
