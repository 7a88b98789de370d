"""Nodes that can change only together: what ties them, and moves that keep the ties."""
