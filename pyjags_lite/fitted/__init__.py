"""What the results need from the model: log likelihoods, predictions and the joint density."""

from pyjags_lite.fitted.fitted import Fitted

__all__ = ["Fitted"]
