"""Integrates jointly normal nodes out of the Hamiltonian update, and redraws them in one block.

Rescaling frees effects from their spread one at a time. It cannot untie effects from each other, as in a time series
or a spatial field, and there the factorisation can repay its cost.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pyjags_lite.graph.density.densities import ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.graph.variables import Variable
from pyjags_lite.library.workspace import Workspace
from pyjags_lite.native.blocks import BLOCK, padded
from pyjags_lite.native.definitions import Definition, RoutineCall, restrict
from pyjags_lite.native.dependencies import Dependencies
from pyjags_lite.native.program import Program
from pyjags_lite.native.records import Packed, Rows
from pyjags_lite.samplers.gradient.objective import forward_instructions
from pyjags_lite.samplers.normal import givens
from pyjags_lite.samplers.normal.elimination import Elimination, plan_elimination
from pyjags_lite.samplers.normal.squares import OFFSET, Entries, Squares, find_squares
from pyjags_lite.samplers.summed import Summed
from pyjags_lite.samplers.update import Declined, Update
from pyjags_lite.symbolic import load, take
from pyjags_lite.symbolic.batches import label_leaves, representatives
from pyjags_lite.symbolic.expr import LOAD

_SHORTEST_CHAIN = 12  # the metric's corrected directions untie a shorter one
_MOST_GROUPS, _WIDEST, _MOST_ROTATIONS = 64, 63, 400_000  # these bound the time that planning takes
_CHEAP = 2  # narrow rotations for each entry: a time series needs no more, and they cost about what its gradient does


def _longest_chain(joint: Joint, groups: Sequence[ParameterBlock]) -> tuple[float, np.ndarray]:
    """Effects of one variable that the rows of one relation tie together, and how many rows it takes to span them."""
    effects: dict[Variable, list[np.ndarray]] = {}
    for free in groups:
        if not all(tensor.known for tensor in free.nodes.parameters):
            effects.setdefault(free.nodes.variable, []).append(free.slots)
    size, found = joint.graph.space.slots.size, [(0.0, np.zeros(0, np.intp))]
    for slots in map(np.concatenate, effects.values()):
        if len(slots) < _SHORTEST_CHAIN:
            continue
        own = np.zeros(size, bool)
        own[slots] = True
        for step in [*joint.stored, *joint.factors]:
            leaves = step.reads() if isinstance(step, Definition) and step.rows >= _SHORTEST_CHAIN - 1 else []
            reads = [leaf.column(step.rows) for leaf in leaves if leaf.op is LOAD and own[leaf.array].any()]
            if len(reads) > 1:
                links = [(read[own[read]], step.slots[own[read]]) for read in reads]
                graph = Dependencies([], size, [*links, *[link[::-1] for link in links]])
                tied = slots[graph.descendants(step.slots[[step.rows // 2]])[slots]]
                found.append((len(tied) / (len(reads) - 1), tied))
    return max(found, key=lambda chain: chain[0])


def _squares(
    joint: Joint, block: Sequence[ParameterBlock], summed: Summed, groups: Sequence[ParameterBlock], tied: np.ndarray
) -> Squares | None:
    """Leaves out what other redraws read, and the centres of the effects that stay, whose rescaling needs them."""
    wanted = np.zeros(joint.graph.space.slots.size, bool)
    wanted[np.concatenate([free.slots for free in groups])] = True
    barred = [slots for step in summed.steps for slots in step.read()]
    while squares := find_squares(summed.factors, joint.stored, wanted, tied, barred):
        staying = {
            free.nodes
            for free in block
            if not squares.nodes[free.slots].all() and not all(tensor.known for tensor in free.nodes.parameters[1:])
        }
        centres = [slots for factor in joint.factors if factor.origin in staying for slots in factor.read()]
        if not any(squares.moved[slots].any() for slots in centres):
            break
        barred += centres
    return squares


def _rotation_work(width: int) -> float:
    """Nanoseconds, there and back."""
    return 9 + 6 * width / BLOCK


def _work(order: Elimination) -> float:
    return len(order.rotations) * _rotation_work(padded(order.lanes.max() + 1))


def _affordable_order(squares: Squares, allowed: float) -> Elimination | None:
    if squares.count > _MOST_ROTATIONS:
        return None
    nodes, (forms, slots, constants) = squares.nodes.nonzero()[0], squares.table()
    rows: list[set[int]] = [set() for _ in range(squares.count)]
    present = (slots != OFFSET) & (constants != 0)
    for form, column in zip(forms[present].tolist(), np.searchsorted(nodes, slots[present]).tolist(), strict=True):
        rows[form].add(column)
    work = max(allowed, _CHEAP * len(constants) * _rotation_work(BLOCK))
    order = plan_elimination(rows, len(nodes), _WIDEST, min(work / _rotation_work(BLOCK), _MOST_ROTATIONS))
    return order if order and _work(order) < work else None


def candidates(block: Sequence[ParameterBlock]) -> list[ParameterBlock]:
    """Each node's own prior keeps the matrix at full rank, whatever the predictors are."""
    groups = [free for free in block if free.nodes.distribution.name == "dnorm"]
    return sorted(groups, key=lambda free: -len(free.slots))[:_MOST_GROUPS]


def _find(
    joint: Joint, block: Sequence[ParameterBlock], summed: Summed, allowed: float
) -> tuple[Squares, Elimination] | Declined:
    groups = candidates(block)
    length, tied = _longest_chain(joint, groups)
    if length < _SHORTEST_CHAIN:
        return Declined("no effects are tied in a long chain, so rescaling them does as well")
    if (squares := _squares(joint, block, summed, groups, tied)) is None:
        return Declined("the log density is not a sum of squares that are linear in the effects")
    if (order := _affordable_order(squares, allowed)) is None:
        return Declined("the factorisation would cost more than it saves")
    return squares, order


def needs_only_work(joint: Joint, block: Sequence[ParameterBlock], summed: Summed, allowed: float) -> bool:
    """Whether a plan that integrates no normal nodes out would do so, if it were allowed this work."""
    has_block = any(redraw.function is givens.redraw for redraw in summed.redraws)
    return not has_block and not isinstance(_find(joint, block, summed, allowed), Declined)


def propose(joint: Joint, block: Sequence[ParameterBlock], summed: Summed, allowed: float) -> Summed | Declined:
    """``summed`` with the block's jointly normal nodes integrated out as well, if that is cheap or ``allowed``."""
    if isinstance(found := _find(joint, block, summed, allowed), Declined):
        return found
    (squares, order), groups = found, candidates(block)
    space = Workspace(joint.graph.space.slots)
    plan = _lay_out(space, squares, order, Program(forward_instructions(restrict(joint.stored, squares.moved))))
    moves = [free.take(kept) for free in groups if len(kept := squares.nodes[free.slots].nonzero()[0])]
    reason = "they are jointly normal given the other nodes, and tied to each other"
    redraw = Update("integrated out, then redrawn in one block", reason, moves, givens.redraw, plan)
    factors = [*squares.rest, (load([plan.record.result]), 1)]
    steps, redraws = [*summed.steps, *space.steps], [*summed.redraws, redraw]
    return replace(summed, factors=factors, free=[*summed.free, *moves], steps=steps, redraws=redraws)


def _input_slots(space: Workspace, entries: Sequence[Entries]) -> np.ndarray:
    """For each entry, the slot of its value, in one new block that holds each distinct value once."""
    made = {}
    for value in dict.fromkeys(part.value for part in entries):
        labels, count = label_leaves([value], value.rows)
        space.define(slots := space.slots.new(count), take(value, representatives(labels, count)))
        made[value] = slots[labels]
    return np.concatenate([np.broadcast_to(made[part.value], part.forms.shape) for part in entries])


def _lay_out(space: Workspace, squares: Squares, order: Elimination, refresh: Program) -> Packed:
    """The plan for native code, whose call joins the steps of ``space``."""
    rows, nodes, (forms, slots, constants) = squares.count, squares.nodes.nonzero()[0], squares.table()
    width, first = padded(order.lanes.max() + 1), space.slots.size
    inputs = _input_slots(space, squares.entries) - first
    input_count = space.slots.size - first
    cells = forms * width + np.where(slots == OFFSET, 0, order.lanes[np.searchsorted(nodes, slots)])
    kept = constants.nonzero()[0]
    kept = kept[np.argsort(inputs[kept], kind="stable")]
    space.slots.reserve(-(space.slots.size + 1) % BLOCK)  # so that the rows are aligned
    result = space.slots.reserve(1 + 2 * (rows * width + len(order.rotations)), 0)
    columns = list(order.later)[::-1]
    starts, lengths = np.array(order.pivots)[columns] * width, [len(order.later[column]) for column in columns]
    later = np.array([other for column in columns for other in order.later[column][::-1]], np.intp)

    def rotations(table: np.ndarray) -> Rows[givens.Rotation]:
        return Rows(givens.Rotation, pivot=table[:, 0] * width, other=table[:, 1] * width, lane=table[:, 2])

    plan = Packed(
        givens.Plan(
            result=result,
            size=rows * width,
            width=width,
            masks=givens.MASKS,
            input_count=input_count,
            entry_ends=np.bincount(inputs[kept], minlength=input_count).cumsum(),
            entry_cells=cells[kept],
            constants=constants[kept],
            rotation_count=len(order.rotations),
            rotations=rotations(order.rotations),
            back_count=len(order.way_back),
            way_back=rotations(order.way_back),
            residual_count=len(order.residuals),
            residuals=np.array(order.residuals) * width,
            node_count=len(nodes),
            nodes=Rows(
                givens.Node,
                slot=nodes[columns],
                row=starts,
                pivot=starts + order.lanes[columns],
                end=np.cumsum(lengths),
            ),
            terms=Rows(givens.Term, cell=starts.repeat(lengths) + order.lanes[later], slot=nodes[later]),
            refresh=refresh,
        )
    )
    call = RoutineCall(givens.LOG_INTEGRAL, np.array([first]), np.array([result]), input_count, 1, plan.address)
    space.steps.append(replace(call, extra_work=_work(order) / 2))
    return plan
