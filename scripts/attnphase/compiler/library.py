"""The elementary functions on a vector, as LLVM's text."""

import math
import struct
from collections.abc import Sequence

from attnphase.compiler.emitting import FROM_LIBM, LANES, MASK, VECTOR, WHOLE, WIDE, number


def _polynomial(x: str, coefficients: Sequence[float]) -> str:
    """Into %p, from the lowest power up. By Estrin's scheme, whose steps can run side by side."""
    lines, parts = list[str](), [number(c) for c in coefficients]
    while len(parts) > 1:
        pairs, parts = [parts[k : k + 2] for k in range(0, len(parts), 2)], []
        for low, *high in pairs:
            parts.append(f"%p{len(lines)}" if high else low)
            lines += [f"{parts[-1]} = {_multiply_add(each, x, low)}" for each in high]
        lines.append(f"{x}.squared = fmul {VECTOR} {x}, {x}")
        x += ".squared"
    return "\n".join([*lines, f"%p = freeze {VECTOR} {parts[0]}"])


def _multiply_add(a: str, b: str, c: str) -> str:
    return f"call {VECTOR} @llvm.fmuladd({VECTOR} {a}, {VECTOR} {b}, {VECTOR} {c})"


def _unless(name: str, test: str, bound: float, value: str, otherwise: str) -> str:
    return (
        f"{name}.if = fcmp {test} {VECTOR} %x, {number(bound)}\n"
        f"{name} = select {MASK} {name}.if, {VECTOR} {value}, {VECTOR} {otherwise}"
    )


def _lane_by_lane(name: str, count: int) -> str:
    """Define the function on vectors by calling libm's, which has `count` arguments."""
    vectors = ", ".join(f"{VECTOR} %x{j}" for j in range(count))
    lines = [f"declare double @{name}({', '.join(['double'] * count)})"]
    lines += [f"define {VECTOR} @vector_{name}({vectors}) {WIDE} {{", f"%y0 = freeze {VECTOR} %x0"]
    for k in range(LANES):
        lines += [f"%a{j}.{k} = extractelement {VECTOR} %x{j}, i32 {k}" for j in range(count)]
        numbers = ", ".join(f"double %a{j}.{k}" for j in range(count))
        lines += [f"%b{k} = call double @{name}({numbers})"]
        lines += [f"%y{k + 1} = insertelement {VECTOR} %y{k}, double %b{k}, i32 {k}"]
    return "\n".join([*lines, f"ret {VECTOR} %y{LANES} }}"])


_ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves a whole number, with the bias of an exponent
_ROOT_HALF = struct.unpack("q", struct.pack("d", 0.5**0.5))[0]
# It finds %r, and 2ᵏ as %scale.
_REDUCTION = f"""%shifted = {_multiply_add("%x", number(1 / math.log(2)), number(_ROUNDER))}
%k = fsub {VECTOR} %shifted, {number(_ROUNDER)}
%r = {_multiply_add("%k", number(-math.log(2)), "%x")}
%bits = bitcast {VECTOR} %shifted to {WHOLE}
%exponent = shl {WHOLE} %bits, splat (i64 52)
%scale = bitcast {WHOLE} %exponent to {VECTOR}"""
# libm takes one lane at a time. With x = k log 2 + r, exp x = 2ᵏ exp r. With x = 2ᵏ m and
# s = (m − 1)/(m + 1), log x = k log 2 + 2 artanh s.
LIBRARY = f"""
define {VECTOR} @vector_expm1({VECTOR} %x) {WIDE} {{
{_REDUCTION}
{_polynomial("%r", [1 / math.factorial(k) for k in range(1, 13)])}
%part = fmul {VECTOR} %p, %r
%whole = fsub {VECTOR} %scale, {number(1)}
%usual = {_multiply_add("%part", "%scale", "%whole")}
{_unless("%small", "olt", -708, number(-1), "%usual")}
{_unless("%result", "ogt", 709.4, number(math.inf), "%small")}
ret {VECTOR} %result }}

define {VECTOR} @vector_exp({VECTOR} %x) {WIDE} {{
{_REDUCTION}
{_polynomial("%r", [1 / math.factorial(k) for k in range(12)])}
%usual = fmul {VECTOR} %p, %scale
{_unless("%small", "olt", -708, number(0), "%usual")}
{_unless("%result", "ogt", 709.4, number(math.inf), "%small")}
ret {VECTOR} %result }}

define {VECTOR} @vector_log({VECTOR} %x) {WIDE} {{
%bits = bitcast {VECTOR} %x to {WHOLE}
%above = sub {WHOLE} %bits, splat (i64 {_ROOT_HALF})
%k = ashr {WHOLE} %above, splat (i64 52)
%exponent = shl {WHOLE} %k, splat (i64 52)
%rest = sub {WHOLE} %bits, %exponent
%m = bitcast {WHOLE} %rest to {VECTOR}
%top = fsub {VECTOR} %m, {number(1)}
%bottom = fadd {VECTOR} %m, {number(1)}
%s = fdiv {VECTOR} %top, %bottom
%square = fmul {VECTOR} %s, %s
{_polynomial("%square", [2 / k for k in range(1, 20, 2)])}
%series = fmul {VECTOR} %p, %s
%short = trunc {WHOLE} %k to <{LANES} x i32>
%real = sitofp <{LANES} x i32> %short to {VECTOR}
%usual = {_multiply_add("%real", number(math.log(2)), "%series")}
{_unless("%zero", "oeq", 0, number(-math.inf), "%usual")}
{_unless("%negative", "olt", 0, number(math.nan), "%zero")}
{_unless("%result", "ueq", math.inf, "%x", "%negative")}
ret {VECTOR} %result }}

""" + "\n".join(_lane_by_lane(name, count) for name, count in FROM_LIBM.items())
