"""The statements that a probe is made of."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

from .reached import HELD, LIMIT

if TYPE_CHECKING:
    from collections.abc import Sequence

# Python compiles no more than 20 blocks inside each other, and a probe adds up to three.
_MAX_DEPTH = 15


def depth_added_by(statement: ast.stmt) -> int:
    if isinstance(statement, (ast.With, ast.AsyncWith)):
        return len(statement.items)
    return 3 if hasattr(statement, "handlers") else int(isinstance(statement, (ast.For, ast.AsyncFor, ast.While)))


def probe(function: str, name: str, has_held: bool, depth: int, limits: Sequence[tuple[list[str], int]]) -> ast.stmt:
    """`limits` are the path and the sign of each limit whose number only the run knows."""
    calls = [_call(function, name, has_held)]
    calls += [_call(HELD, name)] if has_held else []
    for number, ((first, *steps), sign) in enumerate(limits):
        calls.append(_call(LIMIT, name, number, sign, ast.Name(first, ast.Load()), *steps))
    if depth > _MAX_DEPTH:
        return ast.If(ast.Constant(True), calls, [])
    # A function that is sent to another process, as by joblib, finds no probes there.
    return ast.Try(calls, [ast.ExceptHandler(ast.Name("NameError", ast.Load()), None, [ast.Pass()])], [], [])


def _call(function: str, *values: Any) -> ast.stmt:
    arguments = [value if isinstance(value, ast.expr) else ast.Constant(value) for value in values]
    return ast.Expr(ast.Call(ast.Name(function, ast.Load()), arguments, []))


def place(added: ast.stmt, statement: ast.stmt) -> None:
    """On the statement's own line, so that coverage and tracebacks stay as they are."""
    nodes: list[Any] = [node for node in ast.walk(added) if not isinstance(node, ast.Load)]
    for node in nodes:
        node.lineno = node.end_lineno = statement.lineno
        node.col_offset = node.end_col_offset = statement.col_offset
