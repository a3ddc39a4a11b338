"""Looks for a small change with which a Python function gets all of its examples right.

This comes before any rewrite. A few examples pin a whole new body far less than they pin one line of an old one.
"""

from collections.abc import Sequence
from itertools import chain, zip_longest

from agentsmesh.agent.guided.functions import Function
from agentsmesh.agent.guided.guide import Guide
from agentsmesh.agent.guided.lines import above, mends, suspect_lines
from agentsmesh.agent.guided.probing import find_tweak, try_edits, try_examples
from agentsmesh.agent.guided.requests import Facts, request_to_go_on
from agentsmesh.agent.guided.splicing import replaced
from agentsmesh.core.text import lines_of

_LINES_ASKED = 12
_TEMPERATURES = {1: 0, 2: 0.7}
"""Of the candidates that go through the lines."""
_SEARCHING_CANDIDATE = 2


async def mend(guide: Guide, suspects: Sequence[Facts]) -> str | None:
    """Return a summary if a change was found, and made. The search with no model waits until the model has had a go."""
    brief = guide.brief
    if guide.can_prefill and brief.round == 1 and brief.candidate in _TEMPERATURES:
        return await _ask_by_line(guide, suspects) or await _search(guide, suspects)
    is_near_miss = brief.round > 1 and brief.candidate >= _SEARCHING_CANDIDATE
    return await _search(guide, suspects) if is_near_miss or brief.candidate == _SEARCHING_CANDIDATE else None


async def _ask_by_line(guide: Guide, suspects: Sequence[Facts]) -> str | None:
    """The model sees the code above a line, and writes what comes next. It cannot copy a mistake that it never saw."""
    judged = [await _with_callers(guide, facts, suspects) for facts in suspects]
    places = ([(facts, line) for line in suspect_lines(facts.function, facts.outcomes)] for facts in judged)
    for facts, line in list(filter(None, chain(*zip_longest(*places))))[:_LINES_ASKED]:
        function = facts.function
        edits = mends(function, line, await _go_on(guide, facts, line))
        holding = await try_edits(guide, function, facts.telling, edits)
        if holding and await _save(guide, function, holding[0]):
            return f"Mended {function.name} at line {function.lines[line] + 1} of {function.path}."
    return None


async def _with_callers(guide: Guide, facts: Facts, suspects: Sequence[Facts]) -> Facts:
    """A helper with no example of its own is judged by those of the faulty functions in its file."""
    if facts.examples:
        return facts
    beside = (other for other in suspects if other.faults and other.function.path == facts.function.path)
    examples = [example for other in beside for example in other.examples]
    return Facts(facts.function, examples, await try_examples(guide, facts.function, examples))


async def _go_on(guide: Guide, facts: Facts, line: int) -> str:
    """Return the whole lines that the model writes from this one on."""
    function = facts.function
    text = await guide.sources.read(function.path) or ""
    request = request_to_go_on(guide.brief, facts, text, above(function, line))
    code = await guide.ask_code(
        request.text,
        "python",
        request.start,
        background=request.background,
        by_line=True,
        temperature=_TEMPERATURES[guide.brief.candidate],
        max_tokens=32 + len(lines_of(function.source)[line].strip()) // 3,
    )
    return "".join(lines_of(code)[line:]) if code.startswith(request.start.rstrip()) else ""


async def _search(guide: Guide, suspects: Sequence[Facts]) -> str | None:
    for facts in (facts for facts in suspects if facts.faults):
        function = facts.function
        if (source := await find_tweak(guide, function, facts.examples)) and await _save(guide, function, source):
            return (
                f"Made one small edit to {function.name} in {function.path}, "
                f"found without the model by trying edits on {len(facts.examples)} examples."
            )
    return None


async def _save(guide: Guide, function: Function, source: str) -> bool:
    text = await guide.sources.read(function.path) or ""
    return await guide.save(function.path, text, replaced(text, function, source))
