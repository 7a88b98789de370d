"""A table's numbered columns, such as y.1, y.2 and y.3, as the matrix y that the model asks for."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from pyjags_lite.errors import DataError, warn
from pyjags_lite.formats import Values
from pyjags_lite.formats.merging import copy_item
from pyjags_lite.graph.labels import recode, shared_labels
from pyjags_lite.graph.statements import Nested, flatten, names_in
from pyjags_lite.syntax import tree

_NUMBER = r"(?:[._ ]?(?P<plain>\d{1,9})|\[ *, *(?P<subscript>\d{1,9}) *\])"

_Columns = list[tuple[int, str]]  # numbers and names, in order


def stack_for_model(file: tree.ModelFile, values: Values) -> Values:
    """The data, with a matrix in place of each run of numbered columns that is meant as one."""
    if not _numbered(values):
        return values
    relations = [*flatten(file.data), *flatten(file.model)]
    computed = {nested.name for nested in relations if isinstance(nested.relation, tree.Deterministic)}
    runs = _runs(values, relations, computed | {nested.name for nested in flatten(file.data)})
    if runs and not _needs_any(runs.keys(), relations, values):
        for name, columns in list(runs.items()):
            if not columns[0][1].endswith("]"):
                del runs[name]
                problem = f"{name} is taken as unobserved, though the data have {_listed(columns)}"
                cure = f"If they are its columns, name them {name}[,1] and so on. If not, give {name} as None."
                warn(f"{problem}\n{cure}")
    return _stacked(values, runs)


def stack_as_fitted(relations: Sequence[Nested], fitted: Iterable[str], values: Values) -> Values:
    """The same for new data, where only what was data in the fit can be a matrix."""
    return _stacked(values, _runs(values, relations, names_in(relations).difference(fitted)))


def _numbered(values: Values) -> list[str]:
    vectors = [name for name, array in values.arrays.items() if array.ndim == 1]
    return [name for name in [*vectors, *values.unusable] if re.search(r"[\d\]]$", name)]


def _runs(values: Values, relations: Sequence[Nested], excluded: set[str]) -> dict[str, _Columns]:
    """For each matrix that the data lack, the columns that have its name and a number, and no other use."""
    mentioned = names_in(relations)
    if not (spare := [name for name in _numbered(values) if name not in mentioned]):
        return {}
    matrices = {found.name for nested in relations for found in nested.references() if len(found.subscripts or ()) == 2}
    runs = {}
    for name in sorted(matrices.difference(excluded, values.arrays, values.unusable)):
        matches = filter(None, map(re.compile(re.escape(name) + _NUMBER).fullmatch, spare))
        if columns := sorted((int(match["plain"] or match["subscript"]), match[0]) for match in matches):
            runs[name] = columns
    return runs


def _needs_any(names: Iterable[str], relations: Sequence[Nested], values: Values) -> bool:
    """False if all could be latent variables, which a table's spare columns must not turn into data."""
    stochastic = {nested.name for nested in relations if isinstance(nested.relation, tree.Stochastic)}
    parents = set().union(*[nested.names_used() - {nested.name} for nested in relations])
    return stochastic.isdisjoint(values.arrays) or not (stochastic & parents).issuperset(names)


def _stacked(values: Values, runs: dict[str, _Columns]) -> Values:
    if not runs:
        return values
    stacked, taken = Values(), {column for columns in runs.values() for _, column in columns}
    for name in values.names:
        if name not in taken:
            copy_item(values, name, stacked, name)
    for name, columns in runs.items():
        _check_numbering(name, columns)
        _add_matrix(stacked, name, [column for _, column in columns], values)
    return stacked


def _listed(columns: _Columns) -> str:
    names = [name for _, name in columns]
    return ", ".join(names if len(names) <= 8 else [*names[:6], "...", names[-1]])


def _check_numbering(name: str, columns: _Columns) -> None:
    problem = f"cannot make the matrix {name} from {_listed(columns)}"
    spellings = {re.sub(r"\d", "", column.removeprefix(name)): column for _, column in columns}
    if len(spellings) > 1:
        one, other, *_ = spellings.values()
        raise DataError(f"{problem}: {one} and {other} are numbered in two ways", cure="Rename or remove one kind.")
    for expected, (number, column) in enumerate(columns, 1):
        if number != expected:
            fault = f"there is no column {expected}" if number > expected else f"{column} is not column {expected}"
            raise DataError(
                f"{problem}: {fault}", cure="Number the columns from 1, and fill a gap with a column of NA."
            )


def _add_matrix(target: Values, name: str, columns: list[str], values: Values) -> None:
    labelled = [column for column in columns if column in values.labels]
    labels = shared_labels(labelled, values)
    arrays: list[np.ndarray] = []
    for column in columns:
        if column in values.unusable:
            raise DataError(values.unusable[column])
        array, problem = values.arrays[column], f"cannot make the matrix {name}"
        if arrays and len(array) != len(arrays[0]):
            lengths = f"{columns[0]} has {len(arrays[0])} values and {column} has {len(array)}"
            raise DataError(f"{problem}: {lengths}", cure="Pad the short columns with NA.")
        if labelled and column not in labelled and not np.isnan(array).all():
            raise DataError(f"{problem}: {labelled[0]} holds labels and {column} numbers", cure="Use one or the other.")
        arrays.append(recode(array, values.labels[column], labels) if column in labelled else array)
    target.arrays[name] = np.column_stack(arrays)
    if labelled:
        target.labels[name] = labels
    if values.ordered.intersection(columns):
        target.ordered.add(name)
