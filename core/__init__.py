"""The shared words as code: questions, predictions, steps, datasets and bundles."""
