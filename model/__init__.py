"""The networks and their losses.

Shapes: B streams, T steps, D features, H horizons, K times within a horizon, Q queries, and
C actions, of which A can be observed (all but `<end>`).
"""
