"""Whether anyone is there to read a message about progress."""

import sys


def is_watched() -> bool:
    """Whether standard error is a terminal or a notebook."""
    try:
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    except AttributeError, ValueError:  # no stream, or a closed one
        return False
