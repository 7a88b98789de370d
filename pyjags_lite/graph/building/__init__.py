"""From the syntax tree and data to variables, definitions and stochastic nodes."""
