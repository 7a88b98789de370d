"""``jags-lite``: stands in for the ``jags`` program."""

import argparse
import io
import sys
import time
from collections.abc import Iterator, Sequence
from importlib import metadata

from pyjags_lite.cli.console import exit_status
from pyjags_lite.cli.interpreter import Exit, Interpreter


def _typed_lines() -> Iterator[str]:
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace", newline=None)
    while True:
        print(". ", end="", flush=True)
        if not (line := sys.stdin.readline()):
            return print()
        yield line


def _interpret(script: str | None, allow_system: bool) -> int:
    # runjags takes the fourth word for the version of the language.
    print(f"Welcome to JAGS 4.3.1 scripts on {time.asctime()}")
    print(f"This is pyjags-lite {metadata.version('pyjags-lite')}, an independent implementation")
    interpreter = Interpreter(forgiving=script is None, allow_system=allow_system)
    interpreter.load("basemod")
    interpreter.load("bugs")
    try:
        if script is None:
            interpreter.execute(_typed_lines(), "standard input")
        else:
            interpreter.run(script)
    except Exit as end:
        return end.status
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("jags-lite", description="Run a script written for the jags program.")
    parser.add_argument("script", nargs="?", help="the script's file (default: read commands from standard input)")
    parser.add_argument("--allow-system", action="store_true", help="let the script's system commands run in a shell")
    options = parser.parse_args(arguments)
    return exit_status(lambda: _interpret(options.script, options.allow_system))


if __name__ == "__main__":
    sys.exit(main())
