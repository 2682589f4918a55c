"""Invented recordings: a few real ones teach a model of habits, which then makes up many more."""

from foreact.training.invention.recordings import invent

__all__ = ["invent"]
