"""Turns kernels' text into machine code, once for each distinct text in a process."""

import ctypes
import os
import re
import threading
from collections.abc import Mapping
from functools import cache

import llvmlite.binding as llvm
import numpy as np

from pyjags_lite.errors import JagsError
from pyjags_lite.native.emit import KERNEL_NAME, function_text
from pyjags_lite.native.variates import variate_text
from pyjags_lite.symbolic.expr import PRIMITIVES, Primitive

_ATTRIBUTES = 'attributes #0 = { nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512" }'


def _each_text(arity: int, width: int) -> str:
    """Apply a scalar function to the lanes in use."""
    vector, positions = f"<{width} x double>", range(arity)
    parameters = ", ".join(f"{vector} %a{i}" for i in positions)
    return f"""define {vector} @each.{arity}.{width}(ptr %f, i64 %left, {parameters}) #0 {{
entry:
%used = call i64 @llvm.smin.i64(i64 %left, i64 {width})
br label %loop
loop:
%lane = phi i64 [0, %entry], [%next, %loop]
%all = phi {vector} [zeroinitializer, %entry], [%new, %loop]
{" ".join(f"%x{i} = extractelement {vector} %a{i}, i64 %lane" for i in positions)}
%y = call double %f({", ".join(f"double %x{i}" for i in positions)}, i32 0)
%new = insertelement {vector} %all, double %y, i64 %lane
%next = add i64 %lane, 1
%more = icmp slt i64 %next, %used
br i1 %more, label %loop, label %exit
exit:
ret {vector} %new
}}"""


def _helper_text(name: str, most_lanes: int, avx512: bool) -> tuple[str, Mapping[str, Primitive]]:
    """A function that kernels share, and the primitives that it calls by name."""
    kind, detail, width = name.split(".")
    if kind == "variate":
        return variate_text(PRIMITIVES[detail], int(width), most_lanes)
    if kind == "each":
        return _each_text(int(detail), int(width)), {}
    return function_text(PRIMITIVES[detail], int(width), avx512), {}


def _processor(baseline: bool) -> tuple[str, dict[str, bool]]:
    """The name and the features to compile for: this machine's, less what ``PYJAGS_LITE_CPU`` hides."""
    wanted = os.environ.get("PYJAGS_LITE_CPU") or "host"
    if wanted not in ("host", "avx2", "baseline"):
        raise JagsError(f"PYJAGS_LITE_CPU is {wanted!r}", cure="Set it to avx2 or baseline, or leave it unset.")
    if baseline or wanted == "baseline":
        return "", {}
    try:
        features = dict(llvm.get_host_cpu_features())
    except RuntimeError:  # LLVM cannot tell on every system
        return "", {}
    if "avx512f" in features and (wanted == "avx2" or not features["avx512f"]):
        # Any of its extensions would switch AVX-512 on again.
        features |= {name: False for name in features if name.startswith(("avx512", "avx10", "evex", "amx"))}
    return llvm.get_host_cpu_name(), features


@cache
def numpy_routine(name: str) -> str:
    """Make one of NumPy's C random routines callable by its name from compiled code."""
    library = ctypes.CDLL(np.random._generator.__file__)
    llvm.add_symbol(name, ctypes.cast(getattr(library, name), ctypes.c_void_p).value)
    return name


class Kernel:
    def __init__(self, text: str, externals: Mapping[str, Primitive], hot: bool) -> None:
        self.text, self.externals, self.hot, self.address = text, externals, hot, 0


class Compiler:
    """Collects kernels and compiles those that wait in one module, since a module has a fixed cost."""

    def __init__(self, baseline: bool = False) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        target = llvm.Target.from_triple(llvm.get_process_triple())
        name, features = _processor(baseline)
        options = {"cpu": name, "features": ",".join("-+"[on] + feature for feature, on in sorted(features.items()))}
        self._avx512 = bool(features.get("avx512f"))
        # Without masked loads and gathers, lanes cost more than they save.
        self.width = 8 if self._avx512 else 4 if features.get("avx2") else 1
        self._machines = {hot: target.create_target_machine(opt=int(hot), jit=True, **options) for hot in (False, True)}
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.create_target_machine(jit=True))
        self._kernels: dict[tuple[str, bool], Kernel] = {}
        self._waiting: dict[bool, list[Kernel]] = {False: [], True: []}
        self._helpers: set[str] = set()
        self._compiled = 0
        self._lock = threading.Lock()

    def request(self, text: str, externals: Mapping[str, Primitive], hot: bool) -> Kernel:
        with self._lock:
            if (text, hot) not in self._kernels:
                self._kernels[text, hot] = Kernel(text, externals, hot)
                self._waiting[hot].append(self._kernels[text, hot])
            return self._kernels[text, hot]

    def address(self, kernel: Kernel) -> int:
        if not kernel.address:
            self._compile_waiting(kernel.hot)
        return kernel.address

    def _compile_waiting(self, hot: bool) -> None:
        with self._lock:
            kernels = self._waiting[hot]
            if not kernels:
                return
            names = [f"kernel{self._compiled + index}" for index in range(len(kernels))]
            self._compiled += len(kernels)
            text = "\n".join(k.text.replace(KERNEL_NAME, f"@{name}") for k, name in zip(kernels, names, strict=True))
            externals = {name: op for kernel in kernels for name, op in kernel.externals.items()}
            self._load(f"{text}\n{self._declarations(text, externals)}", hot)
            for kernel, name in zip(kernels, names, strict=True):
                kernel.address = self._engine.get_function_address(name)
            self._waiting[hot] = []

    def _declarations(self, text: str, externals: Mapping[str, Primitive]) -> str:
        for name, op in externals.items():
            if op.address:
                llvm.add_symbol(name, op.address())
            elif op.llvm is None:
                numpy_routine(name)
        helpers = sorted(set(re.findall(r"call [^@]*@((?:each|vector|variate)\.\w+\.\d+)\(", text)))
        for name in helpers:
            if name not in self._helpers:
                helper, called = _helper_text(name, self.width, self._avx512)
                self._load(f"{helper}\n{self._declarations(helper, called)}", hot=True)
                self._helpers.add(name)
        # A call states its own type, so a declaration need only give the name.
        return "\n".join(f"declare void @{name}()" for name in [*externals, *helpers])

    def _load(self, text: str, hot: bool) -> None:
        machine = self._machines[hot]
        heading = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"'
        with (
            llvm.create_context() as context,
            llvm.parse_assembly(f"{heading}\n{text}\n{_ATTRIBUTES}", context) as module,
        ):
            code = machine.emit_object(module)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()


@cache
def compiler() -> Compiler:
    return Compiler()
