"""Lone discrete nodes, chains of them and abundances, summed out of the Hamiltonian update."""
