"""Adds a probe before and after each assertion of a module.

A probe's key stands for what is asserted: the expression, the assignments that its names come from, and the conditions
around it. Layout, comments, messages and numeric limits are no part of it.
"""

from __future__ import annotations

import ast
import contextlib
from collections import ChainMap
from json import JSONEncoder
from typing import TYPE_CHECKING, Any, NamedTuple

from ...base import text
from . import forms, limits, statements
from .reached import IN_CASE, IN_FIXTURE, MARK, digest

if TYPE_CHECKING:
    from collections.abc import Iterator, MutableMapping, Sequence

_encode = JSONEncoder(separators=(",", ":")).encode
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_PATCHES = ("setattr", "setitem", "setenv")
_PATCHED = "@patched"
# These run once for many cases, or are compiled by something that knows no probes.
_SHARED = ("setUpClass", "tearDownClass", "setUpModule", "tearDownModule")
_COMPILERS = ("jit", "njit", "vectorize", "guvectorize", "script")
_MAX_TEXT = 200


class _Fact(NamedTuple):
    """A statement or a condition that an assertion depends on."""

    words: str
    key: str
    number: float | None = None
    entries: dict[object, _Fact] | None = None
    """Of a dict that is written out, so that a new key changes nothing for the others."""
    condition: tuple[ast.expr, int] | None = None
    """The test of an `if`, and -1 for its `else`."""
    expects_error: bool = False


def add_probes(module: ast.Module) -> None:
    # An expression can be too deep or a number too long to print. The rest of that file then has no probes.
    with contextlib.suppress(RecursionError, ValueError):
        imports = (statement for statement in module.body if isinstance(statement, (ast.Import, ast.ImportFrom)))
        _Scope(None, {}, {name.asname or name.name for each in imports for name in each.names}).visit(module.body)


class _Scope:
    """The body of a module, a class or a function."""

    def __init__(self, probe: str | None, known: MutableMapping[str, _Fact], given: set[str]) -> None:
        """`given` are the imports and parameters, which have a value before any assertion."""
        self._given = given
        self._probe = probe
        self._known = known
        self._uses: dict[str, int] = {}
        self._hoisted: list[ast.stmt] = []
        self._inner: list[Any] = []
        self._depth = 0

    def visit(self, body: list[ast.stmt]) -> None:
        self._visit_block(body, (), is_swallowed=False)
        for node in self._inner:
            probe = None if isinstance(node, ast.ClassDef) else _probe_for(node)
            known: ChainMap[str, _Fact] = ChainMap({}, self._known)
            parameters = [] if isinstance(node, ast.ClassDef) else [*node.args.args, *node.args.kwonlyargs]
            _Scope(probe, known, self._given | {each.arg for each in parameters}).visit(node.body)

    def _visit_block(self, block: list[ast.stmt], guards: tuple[_Fact, ...], is_swallowed: bool) -> None:
        probed: list[ast.stmt] = []
        for statement in block:
            form = forms.form_of(statement) if self._probe and not is_swallowed else None
            before, after = self._probes_around(statement, form, guards) if form else ([], [])
            if isinstance(statement, (*_FUNCTIONS, ast.ClassDef)):
                self._inner.append(statement)
            elif not isinstance(statement, ast.Assert):
                self._learn(statement, guards)
                self._depth += statements.depth_added_by(statement)
                for inner, guard in self._blocks_of(statement):
                    swallows = inner is getattr(statement, "body", None) and forms.swallows_failures(statement)
                    self._visit_block(inner, (*guards, guard), is_swallowed or swallows)
                self._depth -= statements.depth_added_by(statement)
            if not guards:
                before, self._hoisted = self._hoisted + before, []
            for probe in (*before, *after):
                statements.place(probe, statement)
            probed += (*before, statement, *after)
        block[:] = probed

    def _blocks_of(self, statement: Any) -> Iterator[tuple[list[ast.stmt], _Fact]]:
        if isinstance(statement, (ast.If, ast.While)):
            yield statement.body, self._fact("if ", statement.test)._replace(condition=(statement.test, 1))
            yield statement.orelse, self._fact("unless ", statement.test)._replace(condition=(statement.test, -1))
        elif isinstance(statement, (ast.For, ast.AsyncFor)):
            yield statement.body, self._fact("for each of ", statement.iter)
            yield statement.orelse, self._fact("after all of ", statement.iter)
        elif isinstance(statement, (ast.With, ast.AsyncWith)):
            patches = [item.context_expr for item in statement.items if _is_patch(item.context_expr)]
            patched = self._fact("with ", ast.Tuple(patches, ast.Load())) if patches else None
            yield statement.body, patched or self._excuse(statement)
        elif hasattr(statement, "handlers"):
            yield statement.body, self._excuse(statement)
            for block in (statement.orelse, statement.finalbody):
                yield block, _NOTHING
            for handler in statement.handlers:
                yield handler.body, self._fact("on ", handler.type or ast.Name("Exception", ast.Load()))
        elif hasattr(statement, "cases"):
            for case in statement.cases:
                yield case.body, self._fact("in case ", case.pattern)

    def _excuse(self, statement: ast.stmt) -> _Fact:
        errors = forms.excused_errors(statement)
        if not errors:
            return _NOTHING
        named = errors[0] if len(errors) == 1 else ast.Tuple(errors, ast.Load())
        return self._fact("ignoring ", named)._replace(expects_error=True)

    def _learn(self, statement: ast.stmt, guards: tuple[_Fact, ...]) -> None:
        """Remembers where each name's value comes from."""
        if isinstance(statement, (ast.Assign, ast.AugAssign, ast.AnnAssign)) and statement.value:
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            pairs = [pair for whole in targets for pair in _assigned(whole, statement.value)]
            # All values are read before any name is set, as in `low, high = high, low`.
            for target, fact in [(target, self._value(f"{ast.unparse(target)} = ", value)) for target, value in pairs]:
                if isinstance(target, ast.Name) and not guards and not isinstance(statement, ast.AugAssign):
                    self._known[target.id] = fact
                else:
                    self._add(forms.first_name(target), fact, guards)
        elif call := forms.call_in(statement):
            if _is_patch(call):
                self._add(_PATCHED, self._fact("", call), guards)
            elif forms.last_name(call) in ("append", "extend", "clear", "pop", "remove", "update", "add"):
                self._add(forms.first_name(call.func), self._fact("", call), guards)

    def _add(self, name: str, fact: _Fact, guards: tuple[_Fact, ...]) -> None:
        keys = "".join(each.key for each in (self._known.get(name, _NOTHING), fact, *guards))
        self._known[name] = _Fact(fact.words, digest(keys))

    def _known_as(self, node: object) -> _Fact | None:
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
            return ((self._known_as(node.value) or _NOTHING).entries or {}).get(node.slice.value)
        name = forms.plain_name(node) if isinstance(node, ast.AST) else ""
        return self._known.get(name) if name else None

    def _sources(self, node: ast.AST) -> list[_Fact]:
        sources: dict[str, _Fact] = {}
        waiting: list[object] = [node] if self._known else []
        for each in waiting:
            if fact := self._known_as(each):
                sources[fact.key] = fact
            elif isinstance(each, list):
                waiting += each
            elif isinstance(each, ast.AST):
                waiting += (part for _, part in forms.parts(each))
        return list(sources.values())

    def _fact(self, lead: str, node: ast.AST) -> _Fact:
        key = lead + forms.shape(node) + "".join(source.key for source in self._sources(node))
        return _Fact((lead + ast.unparse(node))[:_MAX_TEXT], digest(key))

    def _value(self, lead: str, node: ast.expr) -> _Fact:
        entries = None
        if isinstance(node, ast.Dict) and all(isinstance(key, ast.Constant) for key in node.keys):
            keys = [getattr(key, "value", None) for key in node.keys]
            entries = {key: self._value(f"{lead}{key}: ", value) for key, value in zip(keys, node.values)}
        return self._fact(lead, node)._replace(number=self._number(node), entries=entries)

    def _number(self, node: ast.expr) -> float | None:
        return limits.number(node, lambda name: (self._known_as(name) or _NOTHING).number)

    def _given_limits(self, form: forms.Form, has_numbers: bool) -> list[tuple[list[str], int]]:
        """The path and sign of each limit whose number only the run knows."""
        bounds = list(limits.bounds(form.node, form.sign))
        is_range = isinstance(form.node, ast.Compare) and len(form.node.ops) == 2 and len(bounds) == 4
        named = [(limits.named_limit(node), sign) for node, sign in (bounds[::3] if is_range else bounds)]
        given = [(path, sign) for path, sign in named if path and self._is_given(path)]
        # What is compared with another limit is a reading, whatever its name.
        return given if is_range or (len(given) == 1 and not has_numbers) else []

    def _is_given(self, path: list[str]) -> bool:
        """What the test computes itself may follow a reading, unless it is a table of constants."""
        return len(path) > 1 and path[0].isupper() if path[0] in self._known else path[0] in self._given

    def _probes_around(
        self, statement: ast.stmt, form: forms.Form, guards: tuple[_Fact, ...]
    ) -> tuple[list[ast.stmt], list[ast.stmt]]:
        """An assertion that begins and does not end has failed, whatever becomes of its error."""
        never_passes = form.always_fails
        if never_passes and guards and (condition := guards[-1].condition):
            test, way = condition
            form, guards = forms.Form("fail if " if way > 0 else "fail unless ", test, sign=-way), guards[:-1]
        name, has_numbers = self._name_of(form, guards)

        def probe(has_held: bool, given: Sequence[tuple[list[str], int]] = ()) -> list[ast.stmt]:
            return [statements.probe(self._probe or "", name, has_held, self._depth, given)]

        if never_passes:
            # A pass never gets to `pytest.fail()`, so its probe goes before the conditions around it.
            self._hoisted += probe(has_held=True)
            return probe(has_held=False), []
        given = self._given_limits(form, has_numbers)
        is_plain = isinstance(statement, ast.Assert) or forms.last_name(forms.call_in(statement)).startswith("assert")
        # The others may rightly end in an error, as a `with` or an `expect()` that times out does.
        if not is_plain or any(guard.expects_error for guard in guards):
            return probe(True, given), []
        return probe(False, given), probe(has_held=True)

    def _name_of(self, form: forms.Form, guards: tuple[_Fact, ...]) -> tuple[str, bool]:
        """What a probe says of its assertion, and whether the source has the numbers of its limits."""
        code, sources = ast.unparse(form.node), self._sources(form.node)
        context = [*guards, self._known.get(_PATCHED, _NOTHING)]
        bounds = limits.bounds(form.node, form.sign)
        numbers = [(node, sign * value) for node, sign in bounds if (value := self._number(node)) is not None]
        with _blanked([node for node, _ in numbers]):
            shape, shape_sources = forms.shape(form.node), self._sources(form.node) if numbers else sources
        key = form.lead + shape + "".join(fact.key for fact in (*shape_sources, *context))
        self._uses[key] = self._uses.get(key, 0) + 1
        given = "; ".join(fact.words for fact in (*sources, *context) if fact.words)
        fields: dict[str, Any] = {
            "text": text.clip(f"{form.lead}{code} ({given})" if given else form.lead + code, _MAX_TEXT),
            "key": digest(f"{key}{self._uses[key]}"),
        }
        if numbers:
            fields["slack"] = [slack for _, slack in numbers]
        if form.measures:
            fields["measures"] = True
        return MARK + _encode(fields), bool(numbers)


_NOTHING = _Fact("", "")


@contextlib.contextmanager
def _blanked(nodes: list[Any]) -> Iterator[None]:
    """Makes the nodes read `...` for a moment, which is far quicker than a copy of the tree."""
    saved = [(node, type(node), vars(node).copy()) for node in nodes]
    for node in nodes:
        node.__class__, node.value, node.kind = ast.Constant, ..., None
    try:
        yield
    finally:
        for node, kind, fields in saved:
            node.__class__ = kind
            vars(node).clear()
            vars(node).update(fields)


def _assigned(target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    targets, values = getattr(target, "elts", [target]), getattr(value, "elts", [])
    is_starred = any(isinstance(each, ast.Starred) for each in (*targets, *values))
    is_one_each = hasattr(target, "elts") and len(targets) == len(values) and not is_starred
    return list(zip(targets, values if is_one_each else [value] * len(targets)))


def _is_patch(node: ast.expr) -> bool:
    name = forms.last_name(node)
    is_method = isinstance(node, ast.Call) and forms.last_name(getattr(node.func, "value", None)) == "patch"
    return is_method or name == "patch" or name in _PATCHES


def _probe_for(function: ast.FunctionDef) -> str | None:
    for decorator in function.decorator_list:
        if forms.last_name(decorator) in _COMPILERS:
            return None
        if forms.last_name(decorator) == "fixture":
            scopes = [word.value for word in getattr(decorator, "keywords", ()) if word.arg == "scope"]
            return IN_FIXTURE if all(getattr(scope, "value", None) == "function" for scope in scopes) else None
    return None if function.name in _SHARED else IN_CASE
