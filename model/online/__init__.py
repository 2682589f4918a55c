"""The `online` presets: a running summary of the past, and one forecast for every question.

N counts the actions that can be under way: the A observable ones, then the P of other tracks.
"""
