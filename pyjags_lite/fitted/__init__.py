"""What the results need from the model: log likelihoods, predictions and the joint density."""

import numpy as np

from pyjags_lite.graph.compile import Compiled


class Fitted:
    def __init__(self, compiled: Compiled, kept: np.ndarray, iterations: np.ndarray) -> None:
        self._compiled, self._kept, self.iterations = compiled, kept, iterations
