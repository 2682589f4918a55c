"""Batch retraining: train a candidate from the current version, and publish it if it is as good."""

from foreact.training.retrain.run import Outcome, Request, retrain

__all__ = ["Outcome", "Request", "retrain"]
