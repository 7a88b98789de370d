"""From nodes to a joint density over unconstrained coordinates."""
