"""Online action anticipation."""
