"""Draws as the DataTree that ArviZ works on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
lazy import xarray as xr

from pyjags_lite.errors import JagsError
from pyjags_lite.posterior.fit import LogLikelihood
from pyjags_lite.posterior.monitor import Monitor


def to_arviz(
    posterior: Mapping[str, np.ndarray],
    monitors: Sequence[Monitor],
    n_chains: int,
    kept: np.ndarray,
    statistics: Mapping[str, np.ndarray],
    log_likelihood: Mapping[str, LogLikelihood],
    predictive: Mapping[str, np.ndarray],
    observed: Mapping[str, np.ndarray],
) -> xr.DataTree:
    """Gather the groups that are not empty. ``kept`` has the places in the run, from 0, of the draws that they hold."""
    sampling = {"chain": np.arange(1, n_chains + 1), "draw": kept + 1}
    by_variable = {monitor.variable: monitor for monitor in monitors}

    def labelled(name: str, values: np.ndarray, leading: Mapping[str, np.ndarray]) -> xr.DataArray:
        if name in sampling:
            raise JagsError(f"ArviZ keeps the name {name} for a dimension", cure="Rename that variable in the model.")
        coords: dict[str, Any] = dict(leading)
        for axis, length in enumerate(values.shape[len(leading) :]):
            named = by_variable[name].labels_of(axis) if name in by_variable else ()
            coords[f"{name}_dim_{axis}"] = list(named) if len(named) == length else np.arange(1, length + 1)
        return xr.DataArray(values, dims=list(coords), coords=coords)

    def pointwise(name: str, terms: LogLikelihood) -> xr.DataArray:
        # One term for each element lines up with the observed data, as ArviZ's LOO-PIT needs.
        if name in observed and observed[name].shape == (len(terms.names),):
            return labelled(name, terms.pointwise, sampling)
        coords = {**sampling, f"{name}_observation": list(terms.names)}
        return xr.DataArray(terms.pointwise, dims=list(coords), coords=coords)

    groups = {
        "posterior": {name: labelled(name, values, sampling) for name, values in posterior.items()},
        "sample_stats": {name: labelled(name, values[:, kept], sampling) for name, values in statistics.items()},
        "log_likelihood": {name: pointwise(name, terms) for name, terms in log_likelihood.items()},
        "posterior_predictive": {name: labelled(name, values, sampling) for name, values in predictive.items()},
        "observed_data": {name: labelled(name, values, {}) for name, values in observed.items()},
    }
    attrs = {"inference_library": "pyjags-lite"}
    return xr.DataTree.from_dict({name: xr.Dataset(group, attrs=attrs) for name, group in groups.items() if group})
