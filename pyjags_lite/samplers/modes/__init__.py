"""Finds the places where the posterior has mass, and moves chains between them."""
