"""Fits the data to the model, and notices where they do not match it."""
