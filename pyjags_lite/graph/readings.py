"""Chooses between JAGS 4's and WinBUGS's readings of ranges such as ``1:n+m``, by building the model in each.

A model is written for one program, so its ranges are all read alike unless neither reading works for all of them.
The choice is written into the text as brackets, which whatever parses the tree's text again then obeys.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from pyjags_lite.errors import JagsError, ModelError, listed
from pyjags_lite.formats import Values
from pyjags_lite.graph.compile import Compiled, compile_model
from pyjags_lite.graph.density.impossible import is_impossible
from pyjags_lite.graph.statements import flatten
from pyjags_lite.graph.variables import Role
from pyjags_lite.syntax import parse, tree
from pyjags_lite.syntax.ranges import OpenRange, read_as_older

_MOST_MIXTURES, _MOST_SHOWN = 14, 6  # 14 are all that four different ranges have

_Reading = Sequence[OpenRange]  # the ranges that are read as WinBUGS reads them


def compile_as_meant(file: tree.ModelFile, values: Values, seed: np.random.SeedSequence) -> tuple[Compiled, str | None]:
    """The model, and its text with brackets if it is not read as JAGS 4 reads it."""
    if not file.open_ranges:
        return compile_model(file, values, seed), None
    ranges = file.open_ranges
    errors: list[JagsError] = []
    faulty: list[tuple[_Reading, Compiled]] = []

    def valid_readings() -> Iterator[tuple[_Reading, Compiled]]:
        for reading in itertools.chain([(), ranges], _mixtures(ranges)):
            try:
                compiled = compile_model(parse(read_as_older(reading)) if reading else file, values, seed)
            except JagsError as error:
                errors.append(error.with_traceback(None))  # which would keep the half-built model alive
                continue
            if _is_faulty(compiled):
                faulty.append((reading, compiled))
                continue
            yield reading, compiled
            if reading is ranges:
                return

    valid = valid_readings()
    if not (first := next(valid, None)):
        if not faulty:
            raise _neither(errors[0], errors[1], ranges)
        first, valid = faulty[0], iter(faulty[1:])  # a fault that they all share cannot choose between them
    reading, chosen = first
    for other, rival in valid if _has_spare_observations(chosen) else ():
        if lost := _left_out(chosen, rival):
            if disputed := [one for one in other if one not in reading]:
                raise _ambiguous(disputed, *lost)
    return chosen, read_as_older(reading) if reading else None


def _mixtures(ranges: Sequence[OpenRange]) -> Iterator[_Reading]:
    """Those nearest to JAGS 4's reading come first. Ranges that are spelt alike are read alike."""
    alike: dict[str, list[OpenRange]] = {}
    for one in ranges:
        alike.setdefault("".join(one.span.text.split()), []).append(one)
    subsets = (subset for size in range(1, len(alike)) for subset in itertools.combinations(alike.values(), size))
    return (list(itertools.chain(*subset)) for subset in itertools.islice(subsets, _MOST_MIXTURES))


def _is_faulty(compiled: Compiled) -> bool:
    """Whether a reading builds only by accident: its data are impossible, or JAGS 4 would refuse a left side."""
    joint, starts = compiled.joint, {one.span.start for one in compiled.file.open_ranges}
    for item in joint.graph.placed:
        for node, index in zip(item.relation.target.subscripts or (), item.subscripts.indices, strict=False):
            if node and index and node.span.start in starts and (np.diff(index.values(), axis=0) != 1).any():
                return True
    return any(is_impossible(joint, factor) for factor in joint.factors if factor.observed)


def _has_spare_observations(compiled: Compiled) -> bool:
    """If not, no other reading can use more, and none need be built."""
    variables = compiled.joint.graph.variables
    stochastic = (nested for nested in flatten(compiled.file.model) if isinstance(nested.relation, tree.Stochastic))
    names = {nested.name for nested in stochastic if nested.name in variables}
    return bool(compiled.file.data) or any((variables[name].roles == Role.CONSTANT).any() for name in names)


def _left_out(chosen: Compiled, rival: Compiled) -> tuple[int, str] | None:
    """How many observations only the rival uses, and the first few of them."""
    ours, count, names = chosen.joint.graph.variables, 0, []
    for variable in rival.joint.graph.variables:
        lost = (variable.roles == Role.OBSERVED).reshape(variable.shape, order="F")
        if variable.name in ours and len(shape := ours[variable.name].shape) == lost.ndim:
            shared = tuple(map(slice, map(min, shape, lost.shape, strict=False)))  # a data block may give other sizes
            lost[shared] &= ours[variable.name].roles.reshape(shape, order="F")[shared] != Role.OBSERVED
        if len(slots := variable.slots[lost.ravel("F")]):
            count += len(slots)
            names.append(variable.block(slots))
    return (count, listed(names)) if count else None


def _distinct(ranges: Sequence[OpenRange]) -> list[OpenRange]:
    """The first of each spelling, as many as a message can show."""
    firsts = {one.span.text: one for one in reversed(ranges)}
    return sorted(firsts.values(), key=lambda one: one.colon)[:_MOST_SHOWN]


def _ambiguous(ranges: Sequence[OpenRange], count: int, names: str) -> ModelError:
    first, *others = _distinct(ranges)
    problem = f"the range {first.span.text} has two meanings, and JAGS 4's leaves out "
    problem += f"{count:,} observation{'s' * (count > 1)} that WinBUGS and JAGS 3 would use, in {names}"
    cure = f"Write {first.older_spelling} for the meaning in WinBUGS, or {first.newer_spelling} for that in JAGS 4."
    for one in others:
        cure += f"\nOn line {one.span.line}, likewise write {one.older_spelling} or {one.newer_spelling}."
    return ModelError(problem, first.span, cure)


def _neither(newer: JagsError, older: JagsError, ranges: Sequence[OpenRange]) -> JagsError:
    """The error of the reading that got past the ranges, with that of the other after it."""
    newer_problem, older_problem = (str(error).partition("\n")[0] for error in (newer, older))
    if newer_problem == older_problem:
        return newer
    shown, lines = _distinct(ranges), {one.span.line for one in _distinct(ranges)}
    as_newer = f"{listed([one.newer_spelling for one in shown])}, as in JAGS 4"
    as_older = f"{listed([one.older_spelling for one in shown])}, as in WinBUGS"
    error, note = newer, f"That is with {as_newer}. With {as_older}, the error is at {older_problem}"
    if newer.line in lines and older.line not in lines:
        error, note = older, f"That is with {as_older}. With {as_newer}, the error is at {newer_problem}"
    error.args = (f"{error}\n{note}.",)
    return error
