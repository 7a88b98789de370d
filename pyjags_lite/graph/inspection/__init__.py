"""The graph and its names as users see them."""
