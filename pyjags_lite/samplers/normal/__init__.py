"""Jointly normal nodes, integrated out of the Hamiltonian update. It starts at ``normal_block``."""
