"""Prints and writes the results of ``run`` and ``summary``."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

lazy import matplotlib
lazy import matplotlib.pyplot as plt

from pyjags_lite.formats.disk import cannot, replacing
from pyjags_lite.posterior import Samples, display, plots

PLOTS = ("trace", "density", "pairs", "forest")


def make_directory(path: Path) -> None:
    """Called before sampling, so that a long run does not end with nowhere to go."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        if not os.access(path, os.W_OK):
            raise PermissionError("Permission denied")
    except OSError as error:
        raise cannot("write to the directory", path, error) from None


def print_summary(samples: Samples, prob: float) -> None:
    heading = display.heading(samples.draws, samples.iterations, samples.usage)
    print(heading, display.formatted(samples.summary(prob, labels=True)).to_string(), sep="\n")
    print(samples.convergence().message)


def write_summary(samples: Samples, prob: float, directory: Path) -> None:
    # A spreadsheet would run a name such as =1+1 as a formula, and CODA files may hold any name.
    table = samples.summary(prob).rename(index=lambda name: re.sub(r"^(?=\s*[=+\-@])", "'", name))
    with replacing(directory / "summary.csv") as file:
        file.write(table.to_csv(index_label="name", lineterminator="\n").encode())


def write_plots(samples: Samples, kinds: Iterable[str], directory: Path) -> None:
    for kind in kinds:
        matplotlib.use("Agg")
        getattr(plots, kind)(samples)
        with replacing(directory / f"{kind}.png") as file:
            plt.savefig(file, format="png", dpi=150)
        plt.close()
