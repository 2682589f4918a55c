"""The `foreact` command: argument parsing and printing only."""
