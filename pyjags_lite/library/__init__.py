"""The distributions and functions of the model language, each stated once."""

from pyjags_lite.library import categorical, continuous, counts, discrete, multivariate

__all__ = ["categorical", "continuous", "counts", "discrete", "multivariate"]
