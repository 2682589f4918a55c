"""A stream's input: frames are checked, placed in time and pooled into steps."""
