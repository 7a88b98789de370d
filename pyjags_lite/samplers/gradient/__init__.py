"""The Hamiltonian update of all the smooth nodes at once: its density, paths and tuning."""
