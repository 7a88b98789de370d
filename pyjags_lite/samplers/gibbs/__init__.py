"""Updates of one node at a time, or of independent nodes in lockstep."""
