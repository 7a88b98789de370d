"""Draws, and what is done with them: summaries, diagnostics, comparison, prediction and plots."""

from pyjags_lite.posterior.monitor import Monitor
from pyjags_lite.posterior.samples import Samples

__all__ = ["Monitor", "Samples"]
