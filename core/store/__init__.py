"""The models folder: published versions of bundles, and which of them serves."""
