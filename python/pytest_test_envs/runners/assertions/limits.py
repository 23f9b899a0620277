"""Finds the numbers that are an assertion's limits, and which way is looser."""

from __future__ import annotations

import ast
import contextlib
import operator
from typing import TYPE_CHECKING, Any, Callable

from .forms import last_name

if TYPE_CHECKING:
    from collections.abc import Iterator

    Bound = tuple[ast.expr, int]
    """A place where a limit may stand: with 1 if a larger number is looser, and -1 if a smaller one is."""

_TOLERANCES = ("abs", "rel", "delta", "atol", "rtol", "abs_tol", "rel_tol")
# The place of the first tolerance among the arguments. A second one may follow.
_TOLERANCE_PLACES = {"approx": 1, "assert_allclose": 2, "allclose": 2, "isclose": 2}
_ORDERS = {"assertLess": 1, "assertLessEqual": 1, "assertGreater": -1, "assertGreaterEqual": -1}
_SIGNS = {ast.Lt: 1, ast.LtE: 1, ast.Gt: -1, ast.GtE: -1}
_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_WORDS = {"tol", "tolerance", "tolerances", "lim", "limit", "limits", "threshold", "thresholds", "eps", "epsilon"}
# In an attribute or a key, such as `capture.max`, these more often name a reading.
_WORDS_OF_PLAIN_NAMES = {*_WORDS, "margin", "max", "min"}


def bounds(node: ast.expr, sign: int = 1) -> Iterator[Bound]:
    """`sign` is -1 for what must be false."""
    if isinstance(node, ast.BoolOp):
        for value in node.values:
            yield from bounds(value, sign)
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        yield from bounds(node.operand, -sign)
    elif isinstance(node, ast.Compare):
        sides = [node.left, *node.comparators]
        for left, relation, right in zip(sides, node.ops, sides[1:]):
            if order := _SIGNS.get(type(relation)):
                yield from ((left, -order * sign), (right, order * sign))
            elif isinstance(relation, ast.Eq):
                yield from (*bounds(left, sign), *bounds(right, sign))
    elif isinstance(node, ast.Call):
        yield from _bounds_of_call(node, sign)


def _bounds_of_call(call: ast.Call, sign: int) -> Iterator[Bound]:
    name = last_name(call)
    if name in _ORDERS and len(call.args) > 1:
        yield from ((call.args[0], -_ORDERS[name] * sign), (call.args[1], _ORDERS[name] * sign))
    elif name in ("assertTrue", "all", "any"):
        # Without an argument it is a method, as in `(readings < 1).all()`.
        inner = call.args[0] if call.args else getattr(call.func, "value", call.func)
        yield from bounds(getattr(inner, "elt", inner), sign)
    elif name in _TOLERANCE_PLACES:
        yield from ((argument, sign) for argument in call.args[_TOLERANCE_PLACES[name] :][:2])
    if "Not" not in name:
        yield from ((word.value, sign) for word in call.keywords if word.arg in _TOLERANCES)
        yield from ((word.value, -sign) for word in call.keywords if word.arg == "places")


def number(node: ast.expr, known: Callable[[ast.expr], float | None]) -> float | None:
    """The value of what needs no run to compute. `known` gives that of a name."""
    value: Any = known(node)
    if isinstance(node, ast.Constant):
        value = node.value
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        value = None if (operand := number(node.operand, known)) is None else -operand
    elif isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
        with contextlib.suppress(TypeError, ArithmeticError):
            value = _ARITHMETIC[type(node.op)](number(node.left, known), number(node.right, known))
    return value if isinstance(value, (int, float)) and abs(value) < 1e300 else None


def named_limit(node: ast.expr) -> list[str]:
    """`["config", "limits", "gain"]` for `config.limits["gain"]`. Only its name tells a limit from a reading."""
    path = _path_of(node)
    if len(path) == 1:
        return [] if _WORDS_OF_PLAIN_NAMES.isdisjoint(path[0].lower().split("_")) else path
    return [] if _WORDS.isdisjoint(step.lower().split("_")[-1] for step in path) else path


def _path_of(node: ast.expr) -> list[str]:
    if isinstance(node, ast.Attribute):
        step: object = node.attr
    elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        step = node.slice.value
    else:
        return [node.id] if isinstance(node, ast.Name) else []
    return [*path, step] if isinstance(step, str) and (path := _path_of(node.value)) else []
