"""The functions of a source file: Python's through `ast`, those of languages with braces by their look."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from agentsmesh.core.text import lines_of

PyFunction = ast.FunctionDef | ast.AsyncFunctionDef

_LANGUAGES = {
    ".py": "python",
    ".go": "go",
    ".rs": "rust",
    ".java": "java",
    ".kt": "kotlin",
    ".cs": "csharp",
    ".php": "php",
    ".c": "c",
    ".cc": "cpp",
    ".cpp": "cpp",
    ".swift": "swift",
    ".sh": "sh",
    ".ts": "typescript",
    ".tsx": "tsx",
    **dict.fromkeys((".js", ".mjs", ".cjs", ".jsx"), "javascript"),
}
_OPENING = re.compile(
    r"(?m)^(?![ \t]*(?:\}|//|/?\*|#|(?:if|else|for|while|switch|catch|return|match|new)\b))"
    r"(?:[ \t]*func \([^()\n]*\) |[^\n(){}=;]{0,120}?)\b(?!func(?:tion)?\b|async\b)(?P<name>[A-Za-z_]\w*)"
    r"(?: *= *(?:async )?(?:function ?)?)?(?:<[^(){}\n]*>)? ?\((?:[^(){};]|\([^(){};]*\))*\)[^{};\n]*\s*\{"
)
_TOKEN = re.compile(r"""(?s)//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`[^`]*`|[{}]""")


@dataclass(frozen=True, slots=True)
class Function:
    """Its texts are without the indentation that it has in its file, and without decorators."""

    path: str
    name: str
    owner: str
    """Its class, in Python."""
    lines: range
    """Counted from 0."""
    indent: str
    source: str
    signature: str
    head: str
    """The signature, with the docstring or the comment that documents it."""
    doc: str
    body: str
    is_plain: bool = False
    """Whether it is Python that anyone can import and call, and that no decorator changes."""

    @property
    def is_python(self) -> bool:
        return self.path.endswith(".py")

    def calls(self, name: str) -> bool:
        return re.search(rf"\b{name}\(", self.body) is not None


def language_of(path: str) -> str:
    """Return the word for a code fence, or nothing if the file is no source that we can read."""
    return _LANGUAGES.get(PurePosixPath(path).suffix, "")


def parse(text: str) -> ast.Module | None:
    with warnings.catch_warnings(action="ignore"):  # such as those about escapes, which are not ours to print
        try:
            return ast.parse(text)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def words_of(text: str) -> list[str]:
    """Return the identifiers in a text, in order, each once."""
    return list(dict.fromkeys(re.findall(r"[^\W\d]\w*", text)))


def functions_in(path: str, text: str) -> list[Function]:
    """Return the functions and methods, without those inside others."""
    if not path.endswith(".py"):
        return list(_braced(path, text)) if language_of(path) else []
    tree = None if "\r" in text else parse(text)  # Python takes a lone one for a line end, and git does not
    return list(_python(path, lines_of(text), tree.body, "")) if tree else []


def _python(path: str, lines: list[str], nodes: list[ast.stmt], owner: str) -> Iterator[Function]:
    for node in nodes:
        if isinstance(node, ast.ClassDef):
            yield from _python(path, lines, node.body, node.name)
        elif isinstance(node, PyFunction):
            span, doc = range(node.lineno - 1, node.end_lineno or 0), ast.get_docstring(node) or ""
            indent = _indent_of(lines[span.start])
            own = [line.removeprefix(indent) for line in lines[span.start : span.stop]]
            opening = own[: max(1, node.body[0].lineno - node.lineno)]
            while not opening[-1].strip() or opening[-1].lstrip().startswith("#"):
                opening.pop()
            documented = (node.body[0].end_lineno or 0) - span.start if doc else len(opening)
            source, signature, head, body = (
                "".join(part).rstrip() for part in (own, opening, own[:documented], own[documented:] or own)
            )
            is_plain = isinstance(node, ast.FunctionDef) and not (owner or node.decorator_list)
            yield Function(path, node.name, owner, span, indent, source, signature, head, doc, body, is_plain)


def _braced(path: str, text: str) -> Iterator[Function]:
    lines, at = lines_of(text), 0
    while opening := _OPENING.search(text, at):
        at = opening.end()
        if (end := _closing(text, at)) is None:
            continue
        span, at = range(text.count("\n", 0, opening.start()), text.count("\n", 0, end) + 1), end
        first = span.start
        while first and re.match(r"\s*(//|/?\*|# )", lines[first - 1]):
            first -= 1
        indent, doc = _indent_of(opening[0]), textwrap.dedent("".join(lines[first : span.start]))
        source = "".join(line.removeprefix(indent) for line in lines[span.start : span.stop]).rstrip()
        signature, body = opening[0].strip(), text[opening.end() : end]
        yield Function(path, opening["name"], "", span, indent, source, signature, doc + signature, doc, body)


def _closing(text: str, start: int) -> int | None:
    depth = 1
    for token in _TOKEN.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if not depth:
            return token.end()
    return None


def _indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]
