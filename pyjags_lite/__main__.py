"""``python -m pyjags_lite`` is ``pyjags-lite``."""

import sys

from pyjags_lite.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
