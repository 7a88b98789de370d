"""Draws, and what is done with them: summaries, diagnostics, comparison, prediction and plots."""

from pyjags_lite.posterior import coda, plots
from pyjags_lite.posterior.bridge import MarginalLikelihood
from pyjags_lite.posterior.comparison import BayesFactor, bayes_factor, compare
from pyjags_lite.posterior.convergence import Convergence
from pyjags_lite.posterior.criteria import Criterion, Dic, Loo
from pyjags_lite.posterior.density_ratio import savage_dickey
from pyjags_lite.posterior.fit import Fit, LogLikelihood
from pyjags_lite.posterior.monitor import Monitor
from pyjags_lite.posterior.samples import Samples, load_samples, read_coda
from pyjags_lite.posterior.sampling import Mode, Survey

__all__ = [
    "BayesFactor",
    "Convergence",
    "Criterion",
    "Dic",
    "Fit",
    "LogLikelihood",
    "Loo",
    "MarginalLikelihood",
    "Mode",
    "Monitor",
    "Samples",
    "Survey",
    "bayes_factor",
    "coda",
    "compare",
    "load_samples",
    "plots",
    "read_coda",
    "savage_dickey",
]
