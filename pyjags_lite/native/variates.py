"""Random variates on SIMD lanes, each a function of the iteration's key, a slot and the draw's place in its kernel.

A formula in hashed uniforms settles most lanes. Where it gives NaN, NumPy draws afresh from a generator seeded by the
same hash, which is exact because a formula declines only by its parameters or as a rejection sampler does.
"""

import math
from collections.abc import Callable
from functools import reduce

from pyjags_lite.native import memory
from pyjags_lite.native.emit import formula_lines, lane_types
from pyjags_lite.native.vector_math import polynomial
from pyjags_lite.symbolic import Expr, literal, load, ops, walk
from pyjags_lite.symbolic.expr import Primitive
from pyjags_lite.symbolic.ops import NAN, exp, log, where

_GOLDEN = 0x9E3779B97F4A7C15
_UNIFORMS, _SEED_WORDS = 4, 4
_MEAN_PER_LANE = 8  # a search through more counts than this for each lane is slower than NumPy
_LONGEST_SEARCH = 1000  # reached only if rounding leaves the masses short of the uniform
_LARGEST_COUNT = 9e18  # NumPy's counts are 64-bit integers
_TOPS = {"random_standard_gamma": [1e300], "random_poisson": [_LARGEST_COUNT], "random_binomial": [1, _LARGEST_COUNT]}

# (u, mass, a, b): the quantile of a count with that mass at 0, and the ratio a + b / k of the masses at k and k - 1.
_search = Primitive("search", None, llvm="call {T} @search({T} {0}, {T} {1}, {T} {2}, {T} {3})")


def _normal(u: list[Expr]) -> Expr:
    """By Box and Muller's transform."""
    angle = math.pi * (u[1] - 0.5)
    sine = angle * polynomial(ops.square(angle), [(-1) ** n / math.factorial(2 * n + 1) for n in range(11)])
    return ops.sqrt(-2 * log(u[0])) * sine


def _gamma(u: list[Expr], _: int, shape: Expr) -> Expr:
    """One attempt by Marsaglia and Tsang's method."""
    z, d = _normal(u), where(shape < 1, shape + 1, shape) - 1 / 3
    root = 1 + z / ops.sqrt(9 * d)
    cube = ops.opaque(root * ops.square(root))
    accepted = (root > 0) & (log(u[2]) < 0.5 * ops.square(z) + d * (1 - cube + log(cube)))
    draw = d * cube * where(shape < 1, exp(log(u[3]) / abs(shape)), 1)
    return where(accepted & (shape >= 0) & (shape < 1e6), draw, NAN)


def _poisson(u: list[Expr], lanes: int, mean: Expr) -> Expr:
    near = (mean >= 0) & (mean < _MEAN_PER_LANE * lanes)
    return where(near, _search(where(near, u[0], NAN), exp(-mean), 0, mean), NAN)


def _binomial(u: list[Expr], lanes: int, p: Expr, trials: Expr) -> Expr:
    """Counts the rarer outcome."""
    n, rarer = ops.trunc(trials), where(p > 0.5, 1 - p, p)
    near, odds = (rarer >= 0) & (trials >= 0) & (trials <= _LARGEST_COUNT), rarer / (1 - rarer)
    near &= n * rarer < _MEAN_PER_LANE * lanes
    count = _search(where(near, u[0], NAN), exp(n * ops.log1p(-rarer)), -odds, (n + 1) * odds)
    return where(near & (count <= n), where(p > 0.5, n - count, count), NAN)


_FORMULAS: dict[str, Callable[..., Expr]] = {
    "random_standard_uniform": lambda u, _: u[0],
    "random_standard_exponential": lambda u, _: -log(u[0]),
    "random_standard_normal": lambda u, _: _normal(u),
    "random_standard_gamma": _gamma,
    "random_poisson": _poisson,
    "random_binomial": _binomial,
}


def _every(width: int, scalar: str, value: object) -> str:
    return f"splat ({scalar} {value})" if width > 1 else str(value)


def _counter_of(word: int) -> int:
    """The hash's counter has the slot in its low half and the number of the word in its high."""
    return (word << 32) * _GOLDEN % 2**64


def _hash_text(name: str, key: str, word: int, width: int) -> str:
    """SplitMix64 (Steele, Lea and Flood 2014)."""
    integer, source = lane_types(width)["L"], f"{name}.counter"
    lines = [f"{source} = add {integer} {key}, {_every(width, 'i64', _counter_of(word))}"]
    for step, (shift, factor) in enumerate([(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)]):
        part = f"{name}.{step}"
        lines += [f"{part}.s = lshr {integer} {source}, {_every(width, 'i64', shift)}"]
        lines += [f"{part}.x = xor {integer} {source}, {part}.s"]
        source = name if step == 2 else part
        lines += [f"{source} = mul {integer} {part}.x, {_every(width, 'i64', factor)}"]
    return "\n".join(lines)


def _uniform_text(name: str, word: int, width: int) -> str:
    """The middle of one of 2^52 equal cells, so never 0 or 1."""
    number, integer = (lane_types(width)[key] for key in "TL")
    return f"""{_hash_text(f"{name}.hash", "%keys", word, width)}
{name}.fraction = lshr {integer} {name}.hash, {_every(width, "i64", 12)}
{name}.bits = or {integer} {name}.fraction, {_every(width, "i64", 1023 << 52)}
{name}.above = bitcast {integer} {name}.bits to {number}
{name} = fsub {number} {name}.above, {_every(width, "double", 1 - 2**-53)}"""


def _splat_text(name: str, scalar: str, value: str, width: int) -> str:
    if width == 1:
        return f"{name} = bitcast {scalar} {value} to {scalar}"
    vector = f"<{width} x {scalar}>"
    return f"""{name}.one = insertelement {vector} poison, {scalar} {value}, i64 0
{name} = shufflevector {vector} {name}.one, {vector} poison, <{width} x i32> zeroinitializer"""


def _search_text(width: int) -> str:
    """A mass gains 1e-150 at each count, or those of finished lanes would sink into the slow subnormal numbers."""
    number, truth = (lane_types(width)[key] for key in "TB")
    return f"""define internal {number} @search({number} %u, {number} %first, {number} %a, {number} %b) #0 {{
entry:
br label %loop
loop:
%k = phi double [1.0, %entry], [%k.next, %loop]
%mass = phi {number} [%first, %entry], [%mass.next, %loop]
%rest = phi {number} [%u, %entry], [%rest.next, %loop]
%count = phi {number} [zeroinitializer, %entry], [%count.next, %loop]
%rest.next = fsub {number} %rest, %mass
%goes = fcmp ogt {number} %rest.next, zeroinitializer
%more = fadd {number} %count, {_every(width, "double", 1.0)}
%count.next = select {truth} %goes, {number} %more, {number} %count
%inverse = fdiv double 1.0, %k
{_splat_text("%inverses", "double", "%inverse", width)}
%part = fmul contract {number} %b, %inverses
%ratio = fadd contract {number} %a, %part
%product = fmul contract {number} %mass, %ratio
%mass.next = fadd contract {number} %product, {_every(width, "double", "1.0e-150")}
%k.next = fadd double %k, 1.0
%bits = bitcast {truth} %goes to i{width}
%any = icmp ne i{width} %bits, 0
%early = fcmp olt double %k, {_LONGEST_SEARCH}.0
%again = and i1 %any, %early
br i1 %again, label %loop, label %exit
exit:
%found = select {truth} %goes, {number} {_every(width, "double", "0x7FF8000000000000")}, {number} %count
ret {number} %found
}}"""


def _numpy_text(name: str) -> str:
    """One lane's draw as ``%drawn``, from its ``%key`` and parameters ``%x0``, ``%x1``."""
    lines = [f"%stream = getelementptr double, ptr %state, i64 {memory.KEYED_STREAM}"]
    for word in range(_SEED_WORDS):
        lines += [_hash_text(f"%seed{word}", "%key", _UNIFORMS + word, 1)]
        lines += [f"%seed{word}.at = getelementptr i64, ptr %state, i64 {memory.KEYED_GENERATOR + word}"]
        lines += [f"store i64 %seed{word}, ptr %seed{word}.at"]
    arguments = "ptr %stream, double %x0"
    if name == "random_standard_gamma":
        return "\n".join([*lines, f"%drawn = call double @{name}({arguments})"])
    if name == "random_binomial":
        lines += ["%trials = fptosi double %x1 to i64"]
        lines += [f"%scratch = getelementptr double, ptr %state, i64 {memory.BINOMIAL_SCRATCH}"]
        arguments += ", i64 %trials, ptr %scratch"
    return "\n".join([*lines, f"%whole = call i64 @{name}({arguments})", "%drawn = sitofp i64 %whole to double"])


def _leftovers_text(name: str, draws: str, valid: str, width: int) -> str:
    """Ends the function. NumPy gets only parameters that it can take: others could keep it looping."""
    number, truth, integer = (lane_types(width)[key] for key in "TBL")
    columns = [("%key", "%keys", integer, "i64")]
    columns += [(f"%x{i}", f"%a{i}", number, "double") for i in range(len(_TOPS[name]))]
    spills = "\n".join(f"{x}.all = alloca {kind}\nstore {kind} {lanes}, ptr {x}.all" for x, lanes, kind, _ in columns)
    reads = "\n".join(
        f"{x}.at = getelementptr {scalar}, ptr {x}.all, i64 %lane\n{x} = load {scalar}, ptr {x}.at"
        for x, _, _, scalar in columns
    )
    return f"""{spills}
%draws = alloca {number}
store {number} {draws}, ptr %draws
%open = fcmp uno {number} {draws}, zeroinitializer
%takes = fcmp one {number} {valid}, zeroinitializer
%wanted = and {truth} %open, %takes
%bits = bitcast {truth} %wanted to i{width}
%lanes = zext i{width} %bits to i64
br label %next
next:
%waiting = phi i64 [%lanes, %entry], [%others, %numpy]
%lane = call i64 @llvm.cttz.i64(i64 %waiting, i1 false)
%end = call i64 @llvm.smin.i64(i64 %left, i64 {width})
%more = icmp slt i64 %lane, %end
br i1 %more, label %numpy, label %exit
numpy:
{reads}
{_numpy_text(name)}
%drawn.at = getelementptr double, ptr %draws, i64 %lane
store double %drawn, ptr %drawn.at
%lower = sub i64 %waiting, 1
%others = and i64 %waiting, %lower
br label %next
exit:
%all = load {number}, ptr %draws
ret {number} %all"""


def _keys_text(width: int) -> str:
    integer = lane_types(width)["L"]
    return f"""%iteration.at = getelementptr i64, ptr %state, i64 {memory.ITERATION_KEY}
%iteration = load i64, ptr %iteration.at
%skipped = mul i64 %place, {_counter_of(_UNIFORMS + _SEED_WORDS)}
%origin = add i64 %iteration, %skipped
{_splat_text("%origins", "i64", "%origin", width)}
%spread = mul {integer} %slots, {_every(width, "i64", _GOLDEN)}
%keys = add {integer} %origins, %spread"""


def variate_text(op: Primitive, width: int, most_lanes: int) -> tuple[str, dict[str, Primitive]]:
    """A function of the state, the rows left, the draw's place, the slots and the parameters; and what it calls.

    The method follows the processor's ``most_lanes``, so that kernels of either width agree.
    """
    number, integer = (lane_types(width)[key] for key in "TL")
    tops = _TOPS.get(op.name, [])
    uniforms = {load([word]): f"%u{word}" for word in range(_UNIFORMS)}
    parameters = {load([_UNIFORMS + i]): f"%a{i}" for i in range(len(tops))}
    # Without lanes, NumPy's methods are the faster.
    draw = literal(NAN) if tops and most_lanes == 1 else _FORMULAS[op.name](list(uniforms), most_lanes, *parameters)
    valid = reduce(ops.both, [(x >= 0) & (x <= top) for x, top in zip(parameters, tops, strict=True)], literal(1))
    lines, results, externals = formula_lines([draw, valid], uniforms | parameters, width)
    used = walk([draw])
    arguments = [
        "ptr %state, i64 %left, i64 %place",
        f"{integer} %slots",
        *[f"{number} {a}" for a in parameters.values()],
    ]
    parts = [
        f"define {number} @variate.{op.name}.{width}({', '.join(arguments)}) #0 {{\nentry:",
        _keys_text(width),
        *[_uniform_text(name, word, width) for word, (u, name) in enumerate(uniforms.items()) if u in used],
        *lines,
        _leftovers_text(op.name, results[0], results[1], width) if tops else f"ret {number} {results[0]}",
        "}",
        _search_text(width) if any(node.op is _search for node in used) else "",
    ]
    return "\n".join(parts), externals | ({op.name: op} if tops else {})
