"""Any other network of discrete nodes, summed out as a circuit. It starts at ``configurations``."""
