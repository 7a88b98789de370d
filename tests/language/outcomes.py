"""Running tiny models, and holding their draws against known moments."""

import numpy as np

from pyjags_lite import jags_model

MAX_Z, MIN_ESS = 5, 100


def columns(code, data=None, names=None, n_iter=4000, n_adapt=500, **options):
    """Draws by coda's column name, each (chain, draw)."""
    model = jags_model(code, data, n_chains=2, n_adapt=n_adapt, seed=1, **options)
    frame = model.sample(names, n_iter=n_iter).to_dataframe()
    return {name: frame[name].to_numpy(float).reshape(2, -1) for name in frame.columns}


def effective_size(x):
    """By Geyer's initial positive sequence, and at most the number of draws."""
    if np.ptp(x) == 0:
        return x.size
    n = x.shape[1]
    power = abs(np.fft.rfft(x - x.mean(), 2 * n)) ** 2
    covariance = np.fft.irfft(power)[:, : n - n % 2].mean(axis=0)
    pairs = (covariance / covariance[0]).reshape(-1, 2).sum(axis=1)
    return x.size / max(2 * pairs[: np.argmax(np.append(pairs, 0) <= 0)].sum() - 1, 1)


def assert_moments(x, mean, sd, mcse=0.0, name=""):
    """``mcse`` is the error of the expected mean; the expected sd is then itself good to a few percent."""
    size, noise = effective_size(x), 1e-9 * (1 + abs(mean))
    assert size >= MIN_ESS, f"{name} hardly mixes"
    assert abs(x.mean() - mean) <= MAX_Z * np.hypot(sd / np.sqrt(size), mcse) + noise, f"mean of {name}"
    squares = (x - mean) ** 2
    error = squares.std() / np.sqrt(effective_size(squares))
    assert abs(squares.mean() - sd**2) <= MAX_Z * error + 0.05 * sd**2 * (mcse > 0) + noise, f"sd of {name}"
