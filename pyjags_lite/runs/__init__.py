"""A model's runs: starting them, recording them, saving them, and sending them to other machines."""
