"""Compiling routines for this processor, and running them over many sentences."""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from attnphase.compiler.emitting import FUNCTIONS, LANES, MASK, VECTOR, routine
from attnphase.compiler.library import LIBRARY
from attnphase.compiler.terms import Array, Graph, Variables
from attnphase.errors import InputError

Given = Sequence[tuple[Variables, Any]]
LONG = 2**18  # characters of text, past which optimising it takes longer than it saves


class Routine:
    """Sets some variables of a graph, from the values that all had before."""

    def __init__(self, graph: Graph, assignments: Given) -> None:
        pairs = [
            pair
            for variables, values in assignments
            for pair in zip(variables.terms.ravel(), np.ravel(values), strict=True)
        ]
        texts, self.spilled = routine(pairs)
        self.graph, self.drive = graph, _driver()
        self.engines = [_compiled(text, int(sum(map(len, texts)) < LONG)) for text in texts]
        self.addresses = [engine.get_function_address("routine") for engine in self.engines]


def run(
    routines: Sequence[Routine],
    given: Given,
    wanted: Sequence[Variables],
    going: Variables | None = None,
    rounds: int = 1,
) -> list[Array]:
    """The routines in turn, for so many `rounds` or until no lane is `going`.

    A value has the shape of its variables, and a last axis if each sentence has its own. Other
    variables start at zero.
    """
    rows = routines[0].graph.rows
    start, inputs = np.zeros((rows, LANES)), []
    for variables, value in given:
        if (array := np.asarray(value)).ndim > variables.terms.ndim:
            inputs.append((variables, np.ascontiguousarray(array, float)))
        else:
            start[variables.first : variables.first + variables.terms.size] = array.reshape(-1, 1)
    n = inputs[0][1].shape[-1]
    if any(x.shape != (*variables.terms.shape, n) for variables, x in inputs):
        raise ValueError("a value has another shape than its variables")
    if not n:
        return [np.empty((*variables.terms.shape, 0)) for variables in wanted]
    if n < LANES:
        inputs = [(variables, x.take(np.arange(LANES) % n, -1)) for variables, x in inputs]
    count = inputs[0][1].shape[-1]
    outputs = [(variables, np.empty((*variables.terms.shape, count))) for variables in wanted]
    spilled = max(x.spilled for x in routines)
    memory = np.empty((spilled + rows + 1) * LANES)
    origin = -(-memory.ctypes.data // 64) * 64 + 8 * LANES * spilled  # on a line of the cache
    addresses = np.array([address for x in routines for address in x.addresses], np.int64)
    tables = _table(inputs), addresses, _table(outputs)
    lists = [x for table in tables for x in (table.ctypes.data, len(table))]
    test = going.first if going else 0
    routines[0].drive(origin, start.ctypes.data, start.nbytes, *lists, test, rounds, count)
    return [x[..., :n] for _, x in outputs]


def _table(arrays: Sequence[tuple[Variables, Array]]) -> Array:
    """List the address of each row of the arrays, with its row in the memory."""
    addresses, rows = list[int](), list[int]()
    for variables, x in arrays:  # they are short, so that calls to NumPy would take longer
        first, step, count = x.ctypes.data, 8 * x.shape[-1], variables.terms.size
        addresses += range(first, first + step * count, step)
        rows += range(variables.first, variables.first + count)
    return np.array([addresses, rows], np.int64).T.copy()


def _compiled(text: str, effort: int) -> Any:
    """The engine, which owns the code."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(*_processor(), opt=effort)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        engine.remove_module(module)  # the code stays, and this is far larger
    return engine


def _processor() -> tuple[str, str]:
    """Return the name and the features of this processor, or else of one that any host can be."""
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return (llvm.get_host_cpu_name(), features) if features else ("generic", "")


@cache
def _driver() -> Any:
    """Compile the driver with the library, which routines then find by its names."""
    try:
        llvm.check_jit_execution()
    except OSError as error:
        raise InputError(
            "the theory needs to run code that it compiles, and this host denies executable "
            "memory, as SELinux or systemd's MemoryDenyWriteExecute can. Ask its administrator, "
            "or use another host."
        ) from error
    engine = _compiled(LIBRARY + DRIVER, 1)
    for name in (f"vector_{op}" for op in FUNCTIONS):
        llvm.add_symbol(name, engine.get_function_address(name))
    drive = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 12)(engine.get_function_address("drive"))
    drive.engine = engine  # type: ignore[attr-defined]
    return drive


def _copying(name: str, source: str, target: str) -> str:
    return f"""
define internal void @{name}(ptr %memory, ptr %table, i64 %rows, i64 %first) {{
entry: br label %row
row: %k = phi i64 [0, %entry], [%next, %row]
%entry.array = getelementptr [2 x i64], ptr %table, i64 %k, i64 0
%entry.row = getelementptr [2 x i64], ptr %table, i64 %k, i64 1
%array = load ptr, ptr %entry.array
%index = load i64, ptr %entry.row
%outside = getelementptr double, ptr %array, i64 %first
%inside = getelementptr {VECTOR}, ptr %memory, i64 %index
%value = load {VECTOR}, ptr {source}, align 8
store {VECTOR} %value, ptr {target}, align 8
%next = add i64 %k, 1
%more = icmp slt i64 %next, %rows
br i1 %more, label %row, label %end
end: ret void }}"""


# The last block of lanes overlaps the one before it, so that none reaches past the arrays.
DRIVER = f"""{_copying("gather", "%outside", "%inside")}{_copying("scatter", "%inside", "%outside")}
define void @drive(ptr %memory, ptr %start, i64 %bytes, ptr %inputs, i64 %input.rows,
    ptr %routines, i64 %routine.count, ptr %outputs, i64 %output.rows,
    i64 %going.row, i64 %rounds, i64 %count) {{
entry: %last = sub i64 %count, {LANES}
%going.address = getelementptr {VECTOR}, ptr %memory, i64 %going.row
br label %block
block: %planned = phi i64 [0, %entry], [%next.block, %done]
%first = call i64 @llvm.smin(i64 %planned, i64 %last)
call void @llvm.memcpy(ptr %memory, ptr %start, i64 %bytes, i1 false)
call void @gather(ptr %memory, ptr %inputs, i64 %input.rows, i64 %first)
br label %round
round: %r = phi i64 [0, %block], [%next.round, %test]
br label %call
call: %k = phi i64 [0, %round], [%next.call, %call]
%place = getelementptr ptr, ptr %routines, i64 %k
%routine = load ptr, ptr %place
call void %routine(ptr %memory)
%next.call = add i64 %k, 1
%more.calls = icmp slt i64 %next.call, %routine.count
br i1 %more.calls, label %call, label %test
test: %next.round = add i64 %r, 1
%going = load {VECTOR}, ptr %going.address, align 8
%lanes = fcmp ogt {VECTOR} %going, zeroinitializer
%any = call i1 @llvm.vector.reduce.or({MASK} %lanes)
%more.rounds = icmp slt i64 %next.round, %rounds
%again = and i1 %any, %more.rounds
br i1 %again, label %round, label %done
done: call void @scatter(ptr %memory, ptr %outputs, i64 %output.rows, i64 %first)
%next.block = add i64 %planned, {LANES}
%more.blocks = icmp slt i64 %next.block, %count
br i1 %more.blocks, label %block, label %end
end: ret void }}"""
