"""Tells assertions from other statements."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Iterator

_CHECKING = ("assert", "check", "verify", "expect")
_EXPECTING = ("raises", "warns", "assertRaises", "assertWarns", "assertLogs", "assertNoLogs")
_CATCH_ALL = ("AssertionError", "Exception", "BaseException")
_UNITTEST = re.compile(
    r"assert(?:(True|False|Is(?:Not)?None)|(?:Not)?(?:Equal|In|IsInstance|Regex)|Is(?:Not)?|(?:Less|Greater)(?:Equal)?"
    r"|(?:Count|List|Tuple|Set|Dict|MultiLine)Equal|((?:Not)?AlmostEqual))"
)
_MESSAGES = ("msg", "err_msg")


class Form(NamedTuple):
    lead: str
    node: ast.expr
    """What is asserted, without the message."""
    always_fails: bool = False
    """Such as `pytest.fail()`: the conditions around it are the check."""
    measures: bool = False
    sign: int = 1
    """-1 if `node` must be false."""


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
    return f"{type(node).__name__}({','.join(f'{name}={shape(it)}' for name, it in parts(node))})"


def parts(node: ast.AST) -> Iterator[tuple[str, object]]:
    """Its fields that say what is checked."""
    if isinstance(node, ast.Call) and last_name(node) == "measure" and first_name(node.func) == "ct_result":
        node = _without_limits(node)
    fields = ((name, getattr(node, name, None)) for name in node._fields if name not in ("ctx", "kind"))
    return ((name, part) for name, part in fields if part not in (None, []))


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
        calls = (node for node in expecting if isinstance(node, ast.Call) and last_name(node).startswith(_EXPECTING))
        return next((Form("with ", _without_message(call)) for call in calls), None)
    if (call := call_in(statement)) is None:
        return None
    name = last_name(call).lstrip("_")
    if name == "fail":
        return Form("", ast.Call(call.func, [], []), always_fails=True)
    if name == "measure":
        has_limits = len(call.args) > 2 or any(word.arg in ("min", "max", None) for word in call.keywords)
        return Form("", _without_limits(call), measures=True) if has_limits else None
    if name == "device":
        # The build id is what shows that the board runs the firmware that was built.
        build_id = [word for word in call.keywords if word.arg == "build_id"]
        return Form("", ast.Call(call.func, [], build_id)) if build_id else None
    if name.startswith(_CHECKING) or name in _EXPECTING or first_name(call.func) == "check":
        if name == "assertTrue" and call.args and _cannot_fail(call.args[0]):
            return None
        return Form("", _without_message(call))
    return None


def _without_limits(measure: ast.Call) -> ast.Call:
    """They are compared as the run gave them."""
    return ast.Call(
        measure.func, measure.args[:2], [word for word in measure.keywords if word.arg in ("name", "value")]
    )


def _without_message(call: ast.Call) -> ast.Call:
    # unittest takes a message after the values.
    match = _UNITTEST.fullmatch(last_name(call)) if first_name(call.func) == "self" else None
    values = call.args[: 1 if match[1] else 3 if match[2] else 2] if match else call.args
    asides = (*_MESSAGES, "timeout") if last_name(call) == "check_call" else _MESSAGES
    return ast.Call(call.func, values, [word for word in call.keywords if word.arg not in asides])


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


def _cannot_fail(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or):
        return any(map(_cannot_fail, test.values))
    return bool(test.value) if isinstance(test, ast.Constant) else isinstance(test, ast.Tuple) and bool(test.elts)
