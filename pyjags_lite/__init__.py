"""Runs JAGS and BUGS models unchanged, in native code, from Python."""

from pyjags_lite import elicit, extend
from pyjags_lite.errors import DataError, JagsError, JagsWarning, ModelError, ParseError
from pyjags_lite.formats import read_data
from pyjags_lite.model import Model, coda_samples, jags_model, load_model
from pyjags_lite.posterior import Samples, bayes_factor, coda, compare, load_samples, plots, read_coda, savage_dickey
from pyjags_lite.studies import fit_many

__all__ = [
    "DataError",
    "JagsError",
    "JagsWarning",
    "Model",
    "ModelError",
    "ParseError",
    "Samples",
    "bayes_factor",
    "coda",
    "coda_samples",
    "compare",
    "elicit",
    "extend",
    "fit_many",
    "jags_model",
    "load_model",
    "load_samples",
    "plots",
    "read_coda",
    "read_data",
    "savage_dickey",
]
