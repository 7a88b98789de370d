"""How both programs report errors and warnings: as plain messages, with no traceback."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Callable

from pyjags_lite.errors import JagsError
from pyjags_lite.quiet import quietly

FAILED, INTERRUPTED = 1, 130


def complain(message: object) -> None:
    sys.stdout.flush()  # keeps the order when both streams go to one file
    print(message, file=sys.stderr, flush=True)


def report(error: JagsError) -> None:
    complain(f"{type(error).__name__}: {error}")


@quietly()
def exit_status(program: Callable[[], int | None]) -> int:
    """Run a program, and turn what a user can cause into a message and a status."""
    atexit.register(gc.freeze)  # or Python spends 0.15 s collecting the objects of Numba and SciPy as it ends
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label may have letters that the terminal lacks
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: complain(f"WARNING: {message}")
        try:
            status = program()
            sys.stdout.flush()
            return status or 0
        except JagsError as error:
            report(error)
        except MemoryError:
            complain("Out of memory. Monitor fewer variables, or thin.")
        except KeyboardInterrupt:
            complain("Interrupted")
            return INTERRUPTED
        except BrokenPipeError:  # as in `| head`; without this, Python fails again when it flushes at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return FAILED
