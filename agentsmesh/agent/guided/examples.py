"""Calls with literal arguments and their known results, as documentation and tests give them."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from agentsmesh.agent.guided.functions import parse

_LINE_CHARS = 400
_GIVES = re.compile(
    r"(?i)`?[ \t]*(?:#[ \t]*)?"
    r"(?:=*[=-]>|==?|[➞→⇒]|(?:should|must|will) (?:return|be|give)|returns?|gives|is|\n)[ \t:]*`?(?P<rest>.+)"
)
# A report of a bug gives the wrong result first.
_CORRECTED = re.compile(r"(?i)\b(?:instead of|expected:?|(?:should|must) (?:return|be|give)) `?")
_BULLET = r"^\s*[*+] "
_SPELLINGS = {"true": "True", "false": "False"}
_TRUTHS = {"assertTrue": "True", "assertFalse": "False", "assertIsNone": "None"}


@dataclass(frozen=True, slots=True)
class Example:
    call: str
    expected: str | None
    """A literal. None if all that is known is that the call should return."""
    home: str | None = None
    """The test file in which to make the call, if it is a whole test."""

    def __str__(self) -> str:
        return self.call if self.expected is None else f"{self.call} == {self.expected}"


def documented(name: str, text: str) -> list[Example]:
    """Find examples in prose: doctests, and lines such as `f(2) => 4` or "f(2) should return 4"."""
    found = []
    for start in re.finditer(rf"(?<![\w.]){re.escape(name)} ?\(", text):
        rest = text[start.start() : start.start() + 2 * _LINE_CHARS]
        before = re.sub(_BULLET, "", text[: start.start()].rpartition("\n")[2])
        ends = (close.end() for close in re.finditer(r"\)", rest))
        call, end = next(((call, end) for end in ends if (call := _call(name, _expression(rest[:end])))), ("", 0))
        gives = _GIVES.match(rest, end) if call else None
        is_doctest = before.strip() == ">>>"
        is_operand = (">>>" in before and not is_doctest) or before.rstrip().endswith(("(", "[", "+", "*"))
        if not gives or is_operand or ("\n" in gives[0] and not is_doctest):
            continue
        if expected := _leading_literal(_CORRECTED.split(gives["rest"])[-1]):
            found.append(Example(call, expected))
    return list(dict.fromkeys(found))


def asserted(name: str, code: str) -> list[Example]:
    """Find examples in Python tests."""
    claims = (claim for node in ast.walk(parse(code) or ast.Pass()) for claim in _claims(node))
    found = (Example(call, value) for left, value in claims if value and (call := _call(name, left)))
    return list(dict.fromkeys(found))


def _claims(node: ast.AST) -> Iterator[tuple[ast.expr, str | None]]:
    match node:
        case ast.Assert(test=ast.Compare(left=left, ops=[ast.Eq() | ast.Is()], comparators=[right])):
            yield from ((left, _literal(right)), (right, _literal(left)))
        case ast.Assert(test=ast.UnaryOp(op=ast.Not(), operand=call)):
            yield call, "False"
        case ast.Assert(test=call):
            yield call, "True"
        case ast.Call(func=ast.Attribute(attr="assertEqual" | "assertIs" | "assertListEqual"), args=[left, right, *_]):
            yield from ((left, _literal(right)), (right, _literal(left)))
        case ast.Call(func=ast.Attribute(attr=method), args=[call, *_]):
            yield call, _TRUTHS.get(method)


def _call(name: str, node: ast.expr | None) -> str | None:
    """Return a call of the function, without its module, if all its arguments are literals."""
    match node:
        case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called), args=args, keywords=keywords):
            if called == name and all(map(_literal, [*args, *(keyword.value for keyword in keywords)])):
                return ast.unparse(ast.Call(ast.Name(name), args, keywords))
    return None


def _leading_literal(text: str) -> str | None:
    """Return the literal with which a text begins, if nothing but a remark follows it."""
    ends = [len(text), *reversed([stop.start() for stop in re.finditer(r"`|[.,;](\s|$)|\s+[#(]|\s+[a-z]{2}", text)])]
    pieces = (text[:end].strip().rstrip(".,") for end in ends)
    return next(filter(None, (_literal(_expression(_SPELLINGS.get(piece, piece))) for piece in pieces)), None)


def _expression(text: str) -> ast.expr | None:
    match parse(text):
        case ast.Module(body=[ast.Expr(value=value)]):
            return value
    return None


def _literal(node: ast.expr | None) -> str | None:
    try:
        ast.literal_eval(node or "")
    except (ValueError, TypeError, SyntaxError):
        return None
    text = ast.unparse(node) if node else ""
    is_elided = node and any(isinstance(part, ast.Constant) and part.value is ... for part in ast.walk(node))
    return None if is_elided or len(text) > _LINE_CHARS else text
