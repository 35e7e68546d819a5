"""Terms as LLVM's text. Each value is a vector, with a lane for each of several sentences."""

import struct
from collections.abc import Sequence
from itertools import count

from attnphase.compiler.terms import Scalar, Term, ancestors

LANES = 8  # LLVM splits a vector into whatever registers the processor has
PIECE = 100  # terms in one function: LLVM's time grows faster than a function's length
MODULE = 50  # pieces that are compiled together, which bounds LLVM's memory
VECTOR, WHOLE, MASK = (f"<{LANES} x {kind}>" for kind in ("double", "i64", "i1"))
# The functions of `library`, each with the number of its arguments.
FROM_LIBM = {"atan": 1, "erf": 1, "erfc": 1, "atan2": 2, "pow": 2}
FUNCTIONS = {"exp": 1, "expm1": 1, "log": 1, **FROM_LIBM}
INTRINSICS = ("sqrt", "sin", "cos", "floor", "trunc", "rint")
WIDE = '"min-legal-vector-width"="512"'  # or AVX-512 would go unused
PREDICATES = {"less": "olt", "at_most": "ole", "equal": "oeq"}


def number(x: float) -> str:
    return f"splat (double 0x{struct.pack('>d', x).hex()})"


def _vectors(count: int, name: str = "") -> str:
    return ", ".join([f"{VECTOR} {name}"] * count)


INSTRUCTIONS = {
    "add": f"fadd contract {VECTOR} {{}}, {{}}",
    "multiply": f"fmul contract {VECTOR} {{}}, {{}}",
    "negative": f"fneg {VECTOR} {{}}",
    "reciprocal": f"fdiv {VECTOR} {number(1)}, {{}}",
    "divide": f"fdiv {VECTOR} {{}}, {{}}",
    **{op: f"call {VECTOR} @llvm.{op}({VECTOR} {{}})" for op in INTRINSICS},
    **{op: f"call {VECTOR} @vector_{op}({_vectors(n, '{}')})" for op, n in FUNCTIONS.items()},
}


def routine(assignments: Sequence[tuple[Term, Scalar]]) -> tuple[list[str], int]:
    """Modules whose `@routine(memory)` in turn set these variables at once, and the spilled rows.

    A value that outlives its piece is spilled to a row below the memory's first.
    """
    terms = ancestors(value for _, value in assignments)
    steps: list[Term | tuple[Term, Scalar]] = []
    read, targets = set(terms), {variable for variable, _ in assignments}
    early: dict[Scalar, list[tuple[Term, Scalar]]] = {}
    for variable, value in assignments:
        is_early = variable not in read and value in read
        early.setdefault(value if is_early else None, []).append((variable, value))
    for x in terms:
        steps += [x] * (x.op != "variable" or x in targets) + early.get(x, [])
    steps += early.get(None, [])
    last = {a: k // PIECE for k, step in enumerate(steps) for a in _operands(step)}
    rows, free, new, pieces = dict[Term, int](), list[int](), count(-1, -1), []
    for index, first in enumerate(range(0, len(steps), PIECE)):
        piece = _Piece(rows)
        for step in steps[first : first + PIECE]:
            if isinstance(step, tuple):
                piece.store(step[1], step[0].args[0])
                continue
            piece.compute(step)
            if last.get(step, index) > index:
                rows[step] = free.pop() if free else next(new)
                piece.store(step, rows[step])
        free += [rows.pop(x) for x in piece.names if x in rows and last[x] == index]
        pieces.append(_function(f"internal void @piece{index}", piece.lines))
    firsts = range(0, len(pieces), MODULE)
    return [_module(pieces[k : k + MODULE], k) for k in firsts], -1 - next(new)


def _module(pieces: list[str], first: int) -> str:
    calls = [f"call void @piece{first + k}(ptr %memory)" for k in range(len(pieces))]
    known = [f"declare {VECTOR} @vector_{op}({_vectors(n)})" for op, n in FUNCTIONS.items()]
    return "\n".join([*known, *pieces, _function("void @routine", calls)])


def _operands(step: Term | tuple[Term, Scalar]) -> Sequence[Scalar]:
    return step[1:] if isinstance(step, tuple) else step.args


def _function(head: str, lines: list[str]) -> str:
    return "\n".join([f"define {head}(ptr %memory) {WIDE} {{", *lines, "ret void }"])


class _Piece:
    def __init__(self, rows: dict[Term, int]) -> None:
        self.rows, self.lines = rows, list[str]()
        self.names, self.masks = dict[Term, str](), dict[Term, str]()

    def compute(self, x: Term) -> None:
        if x.op == "variable":
            self.names[x] = self._load(x.args[0])
        elif x.op in PREDICATES:
            a, b = map(self._name, x.args)
            self.masks[x] = self._value(f"fcmp {PREDICATES[x.op]} {VECTOR} {a}, {b}")
            self.names[x] = self._value(f"uitofp {MASK} {self.masks[x]} to {VECTOR}")
        elif x.op == "select":
            c, a, b = map(self._name, x.args)
            c = self.masks.get(x.args[0]) or self._value(f"fcmp une {VECTOR} {c}, zeroinitializer")
            self.names[x] = self._value(f"select {MASK} {c}, {VECTOR} {a}, {VECTOR} {b}")
        elif x.op in INSTRUCTIONS:
            self.names[x] = self._value(INSTRUCTIONS[x.op].format(*map(self._name, x.args)))
        else:  # a composite or a constant, whose last argument is its value
            self.names[x] = self._name(x.args[-1])

    def store(self, x: Scalar, row: int) -> None:
        value = self._name(x)
        self.lines.append(f"store {VECTOR} {value}, ptr {self._address(row)}, align 8")

    def _name(self, x: Scalar) -> str:
        if type(x) is not Term:
            return number(x)
        if x not in self.names:
            self.names[x] = self._load(self.rows[x] if x in self.rows else x.args[0])
        return self.names[x]

    def _load(self, row: int) -> str:
        return self._value(f"load {VECTOR}, ptr {self._address(row)}, align 8")

    def _address(self, row: int) -> str:
        return self._value(f"getelementptr {VECTOR}, ptr %memory, i64 {row}")

    def _value(self, instruction: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {instruction}")
        return f"%v{len(self.lines) - 1}"
