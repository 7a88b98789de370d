"""Draws in the container of whichever ArviZ is installed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pyjags_lite.errors import JagsError

if TYPE_CHECKING:
    import xarray as xr

    from pyjags_lite.posterior.fit import LogLikelihood
    from pyjags_lite.posterior.samples import Samples


def to_arviz(
    samples: Samples,
    log_likelihood: Mapping[str, LogLikelihood],
    predictive: Mapping[str, np.ndarray],
    observed: Mapping[str, np.ndarray],
) -> Any:
    """Gather the groups that are not empty. ArviZ needs them to share their draws with the posterior."""
    try:
        import arviz
        import xarray as xr
    except ImportError as error:
        raise JagsError(f"to_arviz() needs ArviZ: {error}", cure="Install it with: pip install arviz") from error

    kept: slice | np.ndarray = slice(None)
    if samples.fit is not None and (log_likelihood or predictive):
        kept = np.searchsorted(samples.iterations, samples.fit.iterations)
    sampling = {"chain": np.arange(1, samples.n_chains + 1), "draw": np.arange(1, samples.n_draws + 1)[kept]}
    monitors = {monitor.variable: monitor for monitor in samples.monitors}

    def labelled(name: str, values: np.ndarray, leading: Mapping[str, np.ndarray]) -> xr.DataArray:
        if name in sampling:
            raise JagsError(f"ArviZ keeps the name {name} for a dimension", cure="Rename that variable in the model.")
        coords: dict[str, Any] = dict(leading)
        for axis, length in enumerate(values.shape[len(leading) :]):
            named = monitors[name].labels_of(axis) if name in monitors else ()
            coords[f"{name}_dim_{axis}"] = list(named) if len(named) == length else np.arange(1, length + 1)
        return xr.DataArray(values, dims=list(coords), coords=coords)

    def pointwise(name: str, terms: LogLikelihood) -> xr.DataArray:
        # One term for each element lines up with the observed data, as ArviZ's LOO-PIT needs.
        if name in observed and observed[name].shape == (len(terms.names),):
            return labelled(name, terms.pointwise, sampling)
        coords = {**sampling, f"{name}_observation": list(terms.names)}
        return xr.DataArray(terms.pointwise, dims=list(coords), coords=coords)

    groups = {
        "posterior": {name: labelled(name, samples[name][:, kept], sampling) for name in samples.variables},
        "log_likelihood": {name: pointwise(name, terms) for name, terms in log_likelihood.items()},
        "posterior_predictive": {name: labelled(name, values, sampling) for name, values in predictive.items()},
        "observed_data": {name: labelled(name, values, {}) for name, values in observed.items()},
    }
    attrs = {"inference_library": "pyjags-lite"}
    tree = xr.DataTree.from_dict({name: xr.Dataset(group, attrs=attrs) for name, group in groups.items() if group})
    return arviz.from_datatree(tree) if hasattr(arviz, "from_datatree") else tree
