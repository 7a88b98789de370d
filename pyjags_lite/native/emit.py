"""Writes the LLVM text of a kernel: one loop over the rows of a statement.

A kernel is ``void (state, arguments, count)``. It holds no data, so equal shapes share one compilation.
"""

import platform
import struct
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from pyjags_lite.native import memory
from pyjags_lite.native.vector_math import AVX512_VERSIONS, VECTOR_VERSIONS
from pyjags_lite.symbolic import Expr, literal, load, ops, walk
from pyjags_lite.symbolic.expr import ADJOINT, LITERAL

KERNEL_NAME = "@kernel"
# Under Intel's convention, half of the vector registers outlive a call. LLVM aborts on it for other processors.
_VECTOR_CONVENTION = "intel_ocl_bicc" if platform.machine().lower() in ("x86_64", "amd64") else "ccc"


class Access(Enum):
    """How a leaf's rows lie in memory, and so what its argument word holds."""

    SAME = "one value or slot for all rows"
    RAMP = "the first of consecutive slots"
    TABLE = "the address of a value or slot for each row"


class Write(NamedTuple):
    target: Expr  # a load or a pick
    value: Expr
    adds: bool = False
    to_adjoint: bool = False


def _hex(value: float) -> str:
    return "0x" + struct.pack(">d", value).hex()


def _may_be_zero(a: Expr) -> bool:
    return a.facts.low <= 0 <= a.facts.high


def lane_types(width: int) -> dict[str, str]:
    scalars = {"T": "double", "B": "i1", "I": "i32", "L": "i64"}
    if width == 1:
        return {**scalars, "suffix": "f64"}
    return {key: f"<{width} x {name}>" for key, name in scalars.items()} | {"suffix": f"v{width}f64"}


class _Emitter:
    def __init__(self, access: Mapping[Expr, Access], width: int, avx512: bool = False) -> None:
        self.access, self.width = access, width
        self.versions = AVX512_VERSIONS if avx512 and width == 8 else {}
        self.position = {leaf: index for index, leaf in enumerate(access)}
        # The blocks: before the loop, its phis, its body, a loop over the body's lanes, and after the loop.
        self.entry: list[str] = []
        self.phis: list[str] = []
        self.body: list[str] = []
        self.lanes: list[str] = []
        self.exit: list[str] = []
        self.names: dict[Expr, str] = {}
        self.varying: set[Expr] = set()
        self.cached: dict[tuple[str, Expr], str] = {}
        self.counter = self.draws = 0
        self.subject: Expr | None = None  # the target whose slots key the draws
        self.externals: dict[str, ops.Primitive] = {}
        self.wide_types, self.scalar_types = lane_types(width), lane_types(1)

    def put(self, block: list[str], instruction: str) -> str:
        self.counter += 1
        block.append(f"%v{self.counter} = {instruction}")
        return f"%v{self.counter}"

    def splat(self, name: str, scalar: str, block: list[str] | None = None) -> str:
        if self.width == 1:
            return name
        if not name.startswith("%"):
            return f"splat ({scalar} {name})"
        block, vector = self.entry if block is None else block, f"<{self.width} x {scalar}>"
        one = self.put(block, f"insertelement {vector} poison, {scalar} {name}, i64 0")
        return self.put(block, f"shufflevector {vector} {one}, {vector} poison, <{self.width} x i32> zeroinitializer")

    def word(self, leaf: Expr, kind: str) -> str:
        if (kind, leaf) not in self.cached:
            place = self.put(self.entry, f"getelementptr i64, ptr %arguments, i64 {self.position[leaf]}")
            self.cached[kind, leaf] = self.put(self.entry, f"load {kind}, ptr {place}")
        return self.cached[kind, leaf]

    def read(self, pointer: str, scalar: str) -> str:
        """The elements at ``pointer`` for this pass of the loop."""
        place = self.put(self.body, f"getelementptr {scalar}, ptr {pointer}, i64 %row")
        if self.width == 1:
            return self.put(self.body, f"load {scalar}, ptr {place}")
        vector, (suffix, one) = f"<{self.width} x {scalar}>", ("f64", "0.0") if scalar == "double" else ("i32", "0")
        mask = f"{self.wide_types['B']} %mask"
        return self.put(
            self.body,
            f"call {vector} @llvm.masked.load.v{self.width}{suffix}.p0"
            f"(ptr {place}, i32 4, {mask}, {vector} splat ({scalar} {one}))",
        )

    def first_place(self, leaf: Expr, base: str) -> str:
        return self.put(self.entry, f"getelementptr double, ptr {base}, i64 {self.word(leaf, 'i64')}")

    def slots(self, node: Expr) -> str:
        """The slots that a gathered load or a pick reads. A pick out of range reads the slot that holds NaN."""
        if ("slots", node) not in self.cached:
            if node.op is ops.pick:
                name = self.picked(node)
            else:
                name = self.read(self.word(node, "ptr"), "i32")
            self.cached["slots", node] = name
        return self.cached["slots", node]

    def picked(self, pick: Expr) -> str:
        """The range is always checked, whatever the facts say: no address may leave its array."""
        first, offset = map(self.wide, pick.args)
        (number, truth, integer), body = (self.wide_types[key] for key in "TBI"), self.body
        whole = self.put(body, f"freeze {integer} {self.put(body, f'fptosi {number} {offset} to {integer}')}")
        exact = self.put(body, f"fcmp oeq {number} {offset}, {self.put(body, f'sitofp {integer} {whole} to {number}')}")
        inside = self.put(body, f"icmp ule {integer} {whole}, {self.splat(str(pick.tag.last), 'i32')}")
        slot = self.put(body, f"add {integer} {whole}, {self.put(body, f'fptosi {number} {first} to {integer}')}")
        valid = self.put(body, f"and {truth} {exact}, {inside}")
        return self.put(body, f"select {truth} {valid}, {integer} {slot}, {integer} zeroinitializer")

    def gather(self, base: str, slots: str) -> str:
        types = self.wide_types
        places = self.put(self.body, f"getelementptr double, ptr {base}, {types['I']} {slots}")
        if self.width == 1:
            return self.put(self.body, f"load double, ptr {places}")
        return self.put(
            self.body,
            f"call {types['T']} @llvm.masked.gather.{types['suffix']}.v{self.width}p0"
            f"(<{self.width} x ptr> {places}, i32 8, {types['B']} %mask, {types['T']} zeroinitializer)",
        )

    def leaf(self, node: Expr) -> str:
        if node.op is LITERAL:
            return _hex(node.array[0])
        access, base = self.access[node], "%adjoints" if node.op is ADJOINT else "%state"
        if access is Access.SAME:
            if node.known:
                return self.word(node, "double")
            return self.put(self.entry, f"load double, ptr {self.first_place(node, base)}")
        self.varying.add(node)
        if node.known:
            return self.read(self.word(node, "ptr"), "double")
        if access is Access.RAMP:
            return self.read(self.first_place(node, base), "double")
        return self.gather(base, self.slots(node))

    def truth(self, node: Expr) -> str:
        if ("truth", node) not in self.cached:
            block, types = self.home(node)
            self.cached["truth", node] = self.put(block, f"fcmp une {types['T']} {self.number(node)}, zeroinitializer")
        return self.cached["truth", node]

    def number(self, node: Expr) -> str:
        if not self.names[node]:  # a comparison, so far kept as bits
            block, types = self.home(node)
            self.names[node] = self.put(block, f"uitofp {types['B']} {self.truth(node)} to {types['T']}")
        return self.names[node]

    def home(self, node: Expr) -> tuple[list[str], dict[str, str]]:
        """What does not vary by row is computed once, before the loop."""
        return (self.body, self.wide_types) if node in self.varying else (self.entry, self.scalar_types)

    def wide(self, node: Expr, as_truth: bool = False) -> str:
        name = self.truth(node) if as_truth else self.number(node)
        if node in self.varying:
            return name
        key = ("wide truth" if as_truth else "wide", node)
        if key not in self.cached:
            self.cached[key] = self.splat(name, "i1" if as_truth else "double")
        return self.cached[key]

    def operand(self, argument: Expr, user: Expr, as_truth: bool = False) -> str:
        if user in self.varying:
            return self.wide(argument, as_truth)
        return self.truth(argument) if as_truth else self.number(argument)

    def emit(self, root: Expr) -> None:
        for node in walk([root], self.names.__contains__):
            if node in self.names:  # an expansion has needed it meanwhile
                continue
            if ops.is_random(node) or node.op is ops.pick or not self.varying.isdisjoint(node.args):
                self.varying.add(node)
            if ops.is_random(node):
                self.names[node] = self.draw(node)
            elif node.op is ops.pick:
                self.names[node] = self.gather("%state", self.slots(node))
            else:
                self.names[node] = self.operation(node) if node.args else self.leaf(node)

    def operation(self, node: Expr) -> str:
        op, (block, types) = node.op, self.home(node)
        on_lanes = types["T"] != "double"
        if op in VECTOR_VERSIONS and on_lanes:
            return self.vector_function(node)
        if op is ops.digamma:  # SciPy's is slow even for scalars
            return self.expanded(node, VECTOR_VERSIONS[op])
        if expansion := self.versions.get(op, op.expansion) if on_lanes else op.expansion:
            return self.expanded(node, expansion)
        if op.llvm is None or op.llvm.startswith("call double"):
            return self.call(node, on_lanes)
        truths = [self.operand(a, node, True) if f"{{t[{i}]}}" in op.llvm else "" for i, a in enumerate(node.args)]
        numbers = [truth or self.operand(a, node) for truth, a in zip(truths, node.args, strict=True)]
        *steps, last = op.llvm.format(*numbers, t=truths, r=f"%r{self.counter}", **types).split("\n")
        block += [f"%r{self.counter}.{index} = {step}" for index, step in enumerate(steps)]
        name = self.put(block, last)
        if last.startswith(("fcmp", "and", "or")):
            self.cached["truth", node] = name
            return ""
        if op is ops.mul:
            for factor, other, number in zip(node.args, node.args[::-1], numbers, strict=True):
                if _may_be_zero(factor) and not other.facts.finite:
                    zero = self.put(block, f"fcmp oeq {types['T']} {number}, zeroinitializer")
                    name = self.put(
                        block, f"select {types['B']} {zero}, {types['T']} zeroinitializer, {types['T']} {name}"
                    )
        return name

    def expanded(self, node: Expr, expansion: Callable[..., Expr]) -> str:
        # Hidden, or the simplifier could fold a model's numbers into new ones, which the kernel is not given.
        plain = node.op in (ops.wall, ops.steady, ops.abrupt, ops.opaque, ops.cancelling, ops.beforehand)
        result = expansion(*(node.args if plain else map(ops.steady, node.args)))
        if result.known and result not in self.position:
            result = literal(result.array[0])
        self.emit(result)
        return self.operand(result, node)

    def vector_function(self, node: Expr) -> str:
        """A call costs about what the arithmetic would in place, and halves the time that a kernel takes to compile."""
        head = _function_head(node.op, self.width)
        return self.put(self.body, f"call {head}({self.wide_types['T']} {self.wide(node.args[0])})")

    def call(self, node: Expr, on_lanes: bool) -> str:
        block, types = self.home(node)
        arguments = ", ".join(f"{types['T']} {self.operand(a, node)}" for a in node.args)
        function = f"jags_{node.op.name}" if node.op.address else node.op.name
        self.externals[function] = node.op
        if on_lanes:
            each = f"@each.{len(node.args)}.{self.width}"
            return self.put(block, f"call {types['T']} {each}(ptr @{function}, i64 %left, {arguments})")
        # Cython's functions take a last flag, which other C functions ignore.
        return self.put(block, f"call double @{function}({arguments}{', i32 0' if node.op.address else ''})")

    def draw(self, node: Expr) -> str:
        """A variate is keyed by its row's slot, so it does not depend on what else is drawn."""
        assert self.subject is not None
        number, integer, word = (self.wide_types[key] for key in "TIL")
        if self.access[self.subject] is Access.TABLE:
            slots = self.put(self.body, f"zext {integer} {self.slots(self.subject)} to {word}")
        else:
            first = self.splat(self.word(self.subject, "i64"), "i64")
            slots = self.put(self.body, f"add {word} {first}, {'%rows' if self.width > 1 else '%row'}")
        self.draws += 1
        arguments = ["ptr %state", f"i64 {'%left' if self.width > 1 else 1}", f"i64 {self.draws}", f"{word} {slots}"]
        arguments += [f"{number} {self.wide(parameter)}" for parameter in node.args]
        return self.put(self.body, f"call {number} @variate.{node.op.name}.{self.width}({', '.join(arguments)})")

    def store(self, block: list[str], place: str, value: str, adds: bool) -> None:
        if adds:
            value = self.put(block, f"fadd contract double {self.put(block, f'load double, ptr {place}')}, {value}")
        block.append(f"store double {value}, ptr {place}")

    def lane_of(self, name: str, scalar: str) -> str:
        if self.width == 1:
            return name
        vector = f"<{self.width} x {scalar}>"
        spill = self.put(self.entry, f"alloca {vector}")
        self.body.append(f"store {vector} {name}, ptr {spill}")
        place = self.put(self.lanes, f"getelementptr {scalar}, ptr {spill}, i64 %lane")
        return self.put(self.lanes, f"load {scalar}, ptr {place}")

    def write(self, write: Write, single: bool) -> None:
        base, types, target = "%adjoints" if write.to_adjoint else "%state", self.wide_types, write.target
        access = Access.TABLE if target.op is ops.pick else self.access[target]
        value = self.wide(write.value)
        if access is Access.TABLE:
            block = self.lanes if self.width > 1 else self.body
            slot = self.lane_of(self.slots(target), "i32")
            place = self.put(block, f"getelementptr double, ptr {base}, i32 {slot}")
            self.store(block, place, self.lane_of(value, "double"), write.adds)
        elif access is Access.SAME:
            if write.adds and not single:
                value = self.summed(value)
            elif self.width > 1:
                value = self.put(self.exit, f"extractelement {types['T']} {value}, i64 0")
            self.store(self.exit, self.first_place(target, base), value, write.adds)
        else:
            first = self.first_place(target, base)
            place = self.put(self.body, f"getelementptr double, ptr {first}, i64 %row")
            if self.width == 1:
                return self.store(self.body, place, value, write.adds)
            if write.adds:
                value = self.put(self.body, f"fadd contract {types['T']} {self.read(first, 'double')}, {value}")
            arguments = f"{types['T']} {value}, ptr {place}, i32 8, {types['B']} %mask"
            self.body.append(f"call void @llvm.masked.store.{types['suffix']}.p0({arguments})")
        return None

    def summed(self, value: str) -> str:
        """The sum of a value over all rows, available after the loop."""
        types, running = self.wide_types, f"%sum{len(self.phis)}"
        new = self.put(self.body, f"fadd contract {types['T']} {running}, {value}")
        if self.width > 1:
            new = self.put(self.body, f"select {types['B']} %mask, {types['T']} {new}, {types['T']} {running}")
        self.phis.append(f"{running} = phi {types['T']} [zeroinitializer, %entry], [{new}, %latch]")
        if self.width == 1:
            return new
        reduce = f"@llvm.vector.reduce.fadd.{types['suffix']}"
        return self.put(self.exit, f"call reassoc double {reduce}(double -0.0, {types['T']} {new})")


class _FunctionEmitter(_Emitter):
    def vector_function(self, node: Expr) -> str:
        return self.expanded(node, VECTOR_VERSIONS[node.op])


def _function_head(op: ops.Primitive, width: int) -> str:
    return f"{_VECTOR_CONVENTION} <{width} x double> @vector.{op.name}.{width}"


def formula_lines(
    results: Sequence[Expr], inputs: Mapping[Expr, str], width: int, in_place: bool = False, avx512: bool = False
) -> tuple[list[str], list[str], dict[str, ops.Primitive]]:
    """Instructions on some named inputs, the names of the results, and the primitives that they call by name."""
    out = (_FunctionEmitter if in_place else _Emitter)({}, width, avx512)
    out.names.update(inputs)
    out.varying.update(inputs)
    for result in results:
        out.emit(result)
    names = [out.wide(result) for result in results]
    return [*out.entry, *out.body], names, out.externals


def function_text(op: ops.Primitive, width: int, avx512: bool) -> str:
    """The vector version of a function of one argument. Only these use instructions that some processors lack."""
    x, number = load([0]), lane_types(width)["T"]
    lines, (result,), _ = formula_lines([op(x)], {x: "%x"}, width, in_place=True, avx512=avx512)
    return "\n".join([f"define {_function_head(op, width)}({number} %x) #0 {{", *lines, f"ret {number} {result}", "}"])


def kernel_text(
    writes: Sequence[Write], access: Mapping[Expr, Access], width: int, single: bool
) -> tuple[str, dict[str, ops.Primitive]]:
    """The kernel, and the primitives that it calls by name. ``single`` promises one row to each call."""
    out = _Emitter(access, width)
    out.subject = writes[0].target
    for write in writes:
        out.emit(write.value)
        for argument in write.target.args:
            out.emit(argument)
    for write in writes:
        out.write(write, single)
    head = ["%row = phi i64 [0, %entry], [%next, %latch]", *out.phis, "%left = sub i64 %count, %row"]
    if width > 1:
        lanes = ", ".join(f"i64 {lane}" for lane in range(width))
        limit = out.splat("%count", "i64")
        vector = out.wide_types["L"]
        head[1:1] = [f"%rows = phi {vector} [<{lanes}>, %entry], [%rows.next, %latch]"]
        head += [f"%mask = icmp slt {vector} %rows, {limit}", f"%rows.next = add {vector} %rows, splat (i64 {width})"]
    if out.lanes:
        out.body += [f"%used = call i64 @llvm.smin.i64(i64 %left, i64 {width})", "br label %lanes", "lanes:"]
        out.body += ["%lane = phi i64 [0, %loop], [%lane.next, %lanes]", *out.lanes, "%lane.next = add i64 %lane, 1"]
        out.body += ["%more = icmp slt i64 %lane.next, %used", "br i1 %more, label %lanes, label %latch"]
    else:
        out.body.append("br label %latch")
    lines = [
        f"define void {KERNEL_NAME}(ptr %state, ptr %arguments, i64 %count) #0 {{",
        "entry:",
        f"%adjoints.at = getelementptr double, ptr %state, i64 {memory.ADJOINTS}",
        "%adjoints = load ptr, ptr %adjoints.at",
        *out.entry,
    ]
    if single:
        lines += ["%row = add i64 0, 0", *out.body[:-1]]
    else:
        lines += ["br label %loop", "loop:", *head, *out.body, "latch:", f"%next = add i64 %row, {width}"]
        lines += ["%again = icmp slt i64 %next, %count", "br i1 %again, label %loop, label %exit", "exit:"]
    return "\n".join([*lines, *out.exit, "ret void", "}"]), out.externals
