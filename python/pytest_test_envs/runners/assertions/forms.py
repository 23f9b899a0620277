"""Tells assertions from other statements, and finds their numeric limits."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Iterator

_CHECKING = ("assert", "check", "verify", "expect")
_EXPECTING = ("raises", "warns", "assertRaises", "assertWarns", "assertLogs", "assertNoLogs")
_CATCH_ALL = ("AssertionError", "Exception", "BaseException")
_TOLERANCES = ("abs", "rel", "delta", "atol", "rtol", "abs_tol", "rel_tol")
_ORDERS = {"assertLess": 1, "assertLessEqual": 1, "assertGreater": -1, "assertGreaterEqual": -1}
_UNITTEST = re.compile(
    r"assert(?:(True|False|Is(?:Not)?None)|(?:Not)?(?:Equal|In|IsInstance|Regex)|Is(?:Not)?|(?:Less|Greater)(?:Equal)?"
    r"|(?:Count|List|Tuple|Set|Dict|MultiLine)Equal)"
)
_SIGNS = {ast.Lt: 1, ast.LtE: 1, ast.Gt: -1, ast.GtE: -1}


class Form(NamedTuple):
    lead: str
    node: ast.expr
    """What is asserted, without the message."""
    always_fails: bool = False
    """Such as `pytest.fail()`: the conditions around it are the check."""
    measures: bool = False


def last_name(node: ast.AST | None) -> str:
    """`raises` for `pytest.raises` and for a call of it."""
    if isinstance(node, ast.Call):
        node = node.func
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def first_name(node: ast.AST) -> str:
    """`board` for `board.pins[0].level`."""
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Starred)):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def plain_name(node: ast.AST) -> str:
    """`LIMIT` for `LIMIT` and for `self.LIMIT`."""
    if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in ("self", "cls"):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def shape(node: object) -> str:
    """Equal in every version of Python, which `ast.unparse` and `ast.dump` are not."""
    if isinstance(node, list):
        return f"[{','.join(map(shape, node))}]"
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = ((name, getattr(node, name, None)) for name in node._fields if name not in ("ctx", "kind"))
    return f"{type(node).__name__}({','.join(f'{name}={shape(it)}' for name, it in fields if it not in (None, []))})"


def call_in(statement: ast.stmt) -> ast.Call | None:
    value = statement.value if isinstance(statement, ast.Expr) else None
    value = value.value if isinstance(value, ast.Await) else value
    return value if isinstance(value, ast.Call) else None


def form_of(statement: ast.stmt) -> Form | None:
    if isinstance(statement, ast.Assert):
        test = statement.test
        return None if _cannot_fail(test) else Form("assert ", test, isinstance(test, ast.Constant))
    if isinstance(statement, ast.Raise) and last_name(statement.exc) == "AssertionError":
        return Form("raise ", ast.Name("AssertionError", ast.Load()), always_fails=True)
    if isinstance(statement, (ast.With, ast.AsyncWith)):
        expecting = (item.context_expr for item in statement.items)
        return next((Form("with ", node) for node in expecting if last_name(node).startswith(_EXPECTING)), None)
    if (call := call_in(statement)) is None:
        return None
    name = last_name(call).lstrip("_")
    if name == "fail":
        return Form("", ast.Call(call.func, [], []), always_fails=True)
    if name == "measure":
        # Its limits are compared as the run gave them.
        given = [word for word in call.keywords if word.arg in ("name", "value")]
        has_limits = len(call.args) > 2 or any(word.arg in ("min", "max", None) for word in call.keywords)
        return Form("", ast.Call(call.func, call.args[:2], given), measures=True) if has_limits else None
    if name == "device":
        # The build id is what shows that the board runs the firmware that was built.
        build_id = [word for word in call.keywords if word.arg == "build_id"]
        return Form("", ast.Call(call.func, [], build_id)) if build_id else None
    if name.startswith(_CHECKING) or name in _EXPECTING or first_name(call.func) == "check":
        if name == "assertTrue" and call.args and _cannot_fail(call.args[0]):
            return None
        return Form("", ast.Call(call.func, _without_message(call), [w for w in call.keywords if w.arg != "msg"]))
    return None


def _without_message(call: ast.Call) -> list[ast.expr]:
    """unittest takes a message after the values."""
    match = _UNITTEST.fullmatch(last_name(call)) if first_name(call.func) == "self" else None
    return call.args[: 1 if match[1] else 2] if match else call.args


def swallows_failures(statement: ast.stmt) -> bool:
    """Whether an assertion that fails in the body of this `try` or `with` is forgotten."""
    if isinstance(statement, (ast.With, ast.AsyncWith)):
        calls = [item.context_expr for item in statement.items if last_name(item.context_expr) == "suppress"]
        return any(last_name(node) in _CATCH_ALL for call in calls for node in ast.walk(call))
    if any(isinstance(last, (ast.Return, ast.Break, ast.Continue)) for last in getattr(statement, "finalbody", ())):
        return True
    for handler in getattr(statement, "handlers", ()):
        if handler.type is None or any(last_name(node) in _CATCH_ALL for node in ast.walk(handler.type)):
            return not _fails(handler)
    return False


def excused_errors(statement: ast.stmt) -> list[ast.expr]:
    """What names the errors that can end the body of this `try` or `with` early, while the case goes on."""
    if isinstance(statement, (ast.With, ast.AsyncWith)):
        calls = (item.context_expr for item in statement.items)
        excusing = (call for call in calls if last_name(call).startswith(("raises", "assertRaises", "suppress")))
        return [kind for call in excusing for kind in getattr(call, "args", [])[:1]]
    return [handler.type for handler in getattr(statement, "handlers", ()) if handler.type and not _fails(handler)]


def _fails(handler: ast.ExceptHandler) -> bool:
    return any(isinstance(node, ast.Raise) or last_name(node) == "fail" for node in ast.walk(handler))


def bounds(node: ast.expr) -> Iterator[tuple[ast.expr, int]]:
    """The places where a limit may stand: with 1 if a larger number is looser, and -1 if a smaller one is."""
    if isinstance(node, ast.BoolOp):
        for value in node.values:
            yield from bounds(value)
    elif isinstance(node, ast.Compare):
        sides = [node.left, *node.comparators]
        for left, operator, right in zip(sides, node.ops, sides[1:]):
            if sign := _SIGNS.get(type(operator)):
                yield from ((left, -sign), (right, sign))
            elif isinstance(operator, ast.Eq):
                yield from (*bounds(left), *bounds(right))
    elif isinstance(node, ast.Call):
        name = last_name(node)
        if name in _ORDERS and len(node.args) > 1:
            yield from ((node.args[0], -_ORDERS[name]), (node.args[1], _ORDERS[name]))
        elif name in ("assertTrue", "all", "any") and node.args:
            yield from bounds(getattr(node.args[0], "elt", node.args[0]))
        if "Not" not in name:
            yield from ((word.value, 1) for word in node.keywords if word.arg in _TOLERANCES)
            yield from ((word.value, -1) for word in node.keywords if word.arg == "places")


def number(node: ast.AST | None) -> float | None:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return None if (value := number(node.operand)) is None else -value
    if isinstance(node, ast.Constant) and isinstance(node.value, (int, float)) and abs(node.value) < 1e300:
        return node.value
    return None


def _cannot_fail(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or):
        return any(map(_cannot_fail, test.values))
    return bool(test.value) if isinstance(test, ast.Constant) else isinstance(test, ast.Tuple) and bool(test.elts)
