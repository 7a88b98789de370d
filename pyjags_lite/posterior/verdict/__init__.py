"""The checks behind ``convergence()``, each of which names a cause and its cure."""
