"""Write values as an R dump that both R and JAGS read."""

import json
from collections.abc import Mapping

import numpy as np

from pyjags_lite.errors import DataError
from pyjags_lite.formats.disk import FilePath, replacing
from pyjags_lite.formats.inputs import as_values
from pyjags_lite.formats.values import Values

_BLOCK = 4096  # numbers written at a time, so that their Python objects stay in cache


def write_dump(path: FilePath, mapping: Mapping[str, object] | Values) -> None:
    """Write every digit, so that reading gives the same numbers. Labels are written as their codes."""
    values = as_values(mapping)
    for message in values.unusable.values():
        raise DataError(message)
    with replacing(path) as file:
        for name, value in (values.rng | values.arrays).items():
            written = json.dumps(value) if isinstance(value, str) else r_array(np.asarray(value))
            file.write(f"{json.dumps(name, ensure_ascii=False)} <-\n{written}\n".encode())


def r_array(array: np.ndarray) -> str:
    flat = array.ravel(order="F")
    numbers = ", ".join(_numerals(flat[first : first + _BLOCK]) for first in range(0, flat.size, _BLOCK))
    if array.ndim == 0:
        return numbers
    vector = f"c({numbers})" if array.size else "numeric(0)"
    if array.ndim == 1:
        return vector
    return f"structure({vector}, .Dim = c({', '.join(f'{size}L' for size in array.shape)}))"


def _numerals(numbers: np.ndarray) -> str:
    text = repr(numbers.tolist())[1:-1].replace(".0,", ",").removesuffix(".0")
    return text.replace("nan", "NA").replace("inf", "Inf")
