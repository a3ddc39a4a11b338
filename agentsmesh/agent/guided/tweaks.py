"""The versions of a Python function that are one small edit away: the slips that people make, undone."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from agentsmesh.agent.guided.functions import parse
from agentsmesh.core.text import lines_of

_OPERATORS = (("<", "<=", ">", ">=", "==", "!="), ("+", "-", "*", "//", "/", "%", "**"), ("and", "or"))
_OPPOSITES = (
    ("in", "not in"),
    ("is", "is not"),
    ("min", "max"),
    ("any", "all"),
    ("True", "False"),
    ("break", "continue"),
)
_METHODS = (("lower", "upper"), ("islower", "isupper"), ("startswith", "endswith"), ("strip", "lstrip", "rstrip"))
_KINDS = (*_OPERATORS, *_OPPOSITES, *_METHODS)


class Tweak(NamedTuple):
    start: int
    end: int
    text: str

    def apply(self, source: str) -> str:
        return source[: self.start] + self.text + source[self.end :]


def tweaks(source: str) -> list[Tweak]:
    """Return the edits in order of how little they presume: an operator, a number, a part too many, a name."""
    if not (tree := parse(source)):
        return []
    editor = _Editor(source, tree)
    nodes = [node for statement in tree.body[0].body for node in ast.walk(statement)]  # type: ignore[attr-defined]
    kinds = (editor.operators, editor.numbers, editor.surplus, editor.names, editor.off_by_one)
    return list(dict.fromkeys(tweak for kind in kinds for node in nodes for tweak in kind(node)))


class _Editor:
    def __init__(self, source: str, tree: ast.Module) -> None:
        self._source, self._lines = source, lines_of(source)
        bound = (node for node in ast.walk(tree) if isinstance(getattr(node, "ctx", None), ast.Store))
        self._locals = [node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)]
        self._locals += [node.id for node in bound if isinstance(node, ast.Name)]

    def operators(self, node: ast.AST) -> Iterator[Tweak]:
        match node:
            case (
                ast.BinOp(left=left, right=right)
                | ast.Compare(left=left, comparators=[right, *_])
                | ast.BoolOp(values=[left, right, *_])
                | ast.AugAssign(target=left, value=right)
            ):
                start, end = self._span(left)[1], self._span(right)[0]
            case ast.Attribute(attr=name):
                start, end = self._span(node)[1] - len(name), self._span(node)[1]
            case ast.Name() | ast.Constant(value=bool()) | ast.Break() | ast.Continue():
                start, end = self._span(node)
            case _:
                return
        written = self._source[start:end]
        word = re.sub(r"[\s()\\]+", " ", written).strip().removesuffix("=" * isinstance(node, ast.AugAssign))
        for other in next((kind for kind in _KINDS if word in kind), ()):
            if other != word:
                yield Tweak(start, end, written.replace(word, other))

    def numbers(self, node: ast.AST) -> Iterator[Tweak]:
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float) and not isinstance(node.value, bool):
            others = (node.value - 1, node.value + 1, 0, 1)
            yield from (Tweak(*self._span(node), repr(other)) for other in others if other != node.value)

    def surplus(self, node: ast.AST) -> Iterator[Tweak]:
        parts: list[ast.expr] = []
        match node:
            case ast.BinOp(left=left, right=right):
                parts = [left, right]
            case ast.BoolOp(values=values):
                parts = values
            case ast.UnaryOp(operand=part) | ast.Call(args=[part]) | ast.Call(func=ast.Attribute(value=part)):
                parts = [part]
        yield from (Tweak(*self._span(node), self._text(part)) for part in parts)
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if isinstance(node, ast.Expr | ast.Assign | ast.AugAssign | ast.If) and not is_docstring:
            start, end = self._span(node)
            yield Tweak(len(self._source[:start].rstrip()), end, "")

    def names(self, node: ast.AST) -> Iterator[Tweak]:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in self._locals:
            yield from (Tweak(*self._span(node), other) for other in self._locals if other != node.id)

    def off_by_one(self, node: ast.AST) -> Iterator[Tweak]:
        match node:
            case ast.Call(func=ast.Name(id="range"), args=bounds):
                pass
            case ast.Slice(lower=lower, upper=upper):
                bounds = [bound for bound in (lower, upper) if bound]
            case _:
                return
        for bound in (bound for bound in bounds if not isinstance(bound, ast.Constant)):
            yield from (Tweak(*self._span(bound), f"{self._text(bound)} {sign} 1") for sign in "+-")

    def _text(self, node: ast.AST) -> str:
        return self._source[slice(*self._span(node))]

    def _span(self, node: ast.AST) -> tuple[int, int]:
        assert isinstance(node, ast.expr | ast.stmt)
        return self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno or 0, node.end_col_offset or 0)

    def _offset(self, line: int, column_bytes: int) -> int:
        return sum(map(len, self._lines[: line - 1])) + len(self._lines[line - 1].encode()[:column_bytes].decode())
