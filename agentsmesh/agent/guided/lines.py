"""The lines of a Python function that may be at fault, and the ways of putting a model's lines in their place."""

import ast
import math
import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import combinations, takewhile

from agentsmesh.agent.guided.examples import Example
from agentsmesh.agent.guided.functions import Function, parse
from agentsmesh.agent.guided.probing import Outcome
from agentsmesh.agent.guided.tweaks import Tweak
from agentsmesh.core.text import lines_of

_SWAPS = ((1, 1), (1, 0), (2, 1), (2, 2), (2, 0), (3, 2), (3, 3), (3, 1), (3, 0))
"""How many of the model's lines go in, and how many old ones go out. The smaller change comes first."""
_LONGEST_ENDING = 6
"""Of the old function, that may go as a whole. More would drop what no example happens to reach."""
_MOST_DIFFERENCES = 4
_TOKEN = re.compile(r"""\s*(?:"[^"]*"|'[^']*'|\w+|[-+*/%<>=!]+|\S)""")
_LEAVES = ast.Return | ast.Raise | ast.Break | ast.Continue
_IDLE = ast.Name | ast.Compare | ast.BinOp


def suspect_lines(function: Function, outcomes: Mapping[Example, Outcome]) -> list[int]:
    """Return the lines of the body that failing examples ran, counted from 0 at `def`.

    Those that the passing ones avoid come first (Ochiai's measure), and of equals the lower, as the model
    then has more to go on.
    """
    suspicion = {}
    for line in range(len(lines_of(function.head)), len(function.lines)):
        ran = [outcome.kind for outcome in outcomes.values() if outcome.ran(line)]
        if failed := len(ran) - ran.count("holds"):
            suspicion[line] = failed / math.sqrt(len(ran))
    return sorted(suspicion, key=lambda line: (suspicion[line], line), reverse=True)


def above(function: Function, line: int) -> str:
    """Return the source up to a line's code, less one space, which belongs to the next word's token."""
    lines = lines_of(function.source)
    indent = lines[line][: -len(lines[line].lstrip())]
    return "".join(lines[:line]) + indent.removesuffix(" ")


def mends(function: Function, line: int, written: str) -> list[Tweak]:
    """Return the ways of putting the start of `written`, which the model wrote in place of a line, into the source."""
    source, found = function.source, dict[str, Tweak]()
    old = parse(source) or ast.Pass()
    dead, same = _dead_statements(old), ast.dump(old)
    code = (text for text in written.split("\n") if re.match(r"\s*[^\s#]", text))
    for tweak in _swaps(source, line, list(takewhile(lambda text: text[0].isspace(), code))):
        if (tree := parse(tweak.apply(source))) and _dead_statements(tree) <= dead:
            found.setdefault(ast.dump(tree), tweak)
    return [tweak for dump, tweak in found.items() if dump != same]


def _swaps(source: str, line: int, new: list[str]) -> Iterator[Tweak]:
    old = lines_of(source)
    start = sum(map(len, old[:line]))

    def swap(lines: list[str], out: int) -> Tweak:
        return Tweak(start, start + sum(map(len, old[line : line + out])), "".join(f"{text}\n" for text in lines))

    if new:
        yield from (swap([blend], 1) for blend in _blends(old[line].rstrip(), new[0]))
        yield from (swap(new[:taken], out) for taken, out in _SWAPS if taken <= len(new))
        if len(old) - line <= _LONGEST_ENDING:
            yield swap(new, len(old))


def _blends(old: str, new: str) -> Iterator[str]:
    """Yield the new line, then the old with only some of the changes: the model may fix one thing and break another."""
    yield new
    before, after = _TOKEN.findall(old), _TOKEN.findall(new)
    one, other = ([token.strip().replace('"', "'") for token in tokens] for tokens in (before, after))
    runs = SequenceMatcher(None, one, other, autojunk=False).get_opcodes()
    differing = [run for run in runs if run[0] != "equal"]
    for size in range(1, len(differing) if len(differing) <= _MOST_DIFFERENCES else 0):
        for taken in combinations(differing, size):
            yield "".join("".join(after[run[3] : run[4]] if run in taken else before[run[1] : run[2]]) for run in runs)


def _dead_statements(tree: ast.AST) -> int:
    """Count those that nothing reaches, and those that do nothing."""
    parts = (getattr(node, part, None) for node in ast.walk(tree) for part in ("body", "orelse"))
    blocks = [block for block in parts if isinstance(block, list)]
    unreached = sum(isinstance(early, _LEAVES) for block in blocks for early in block[:-1])
    return unreached + sum(
        isinstance(one, ast.Expr) and isinstance(one.value, _IDLE) for block in blocks for one in block
    )
