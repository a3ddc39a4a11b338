"""Looks for a small change with which a Python function gets its examples, or its tests, right.

This comes before any rewrite. A few examples pin a whole new body far less than they pin one line of an old one.
"""

from collections.abc import Sequence

from agentsmesh.agent.guided.functions import Function
from agentsmesh.agent.guided.guide import Guide
from agentsmesh.agent.guided.lines import above, mends, suspect_lines
from agentsmesh.agent.guided.probing import find_tweak, tried_on_tests, try_edits
from agentsmesh.agent.guided.requests import Facts, request_to_go_on
from agentsmesh.agent.guided.splicing import replaced
from agentsmesh.agent.guided.suspects import failing_code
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
    tests = await failing_code(guide.sources, guide.brief)
    for facts, line in await _places(guide, suspects):
        function = facts.function
        edits = mends(function, line, await _go_on(guide, facts, line, tests))
        holding = await try_edits(guide, function, facts.telling, edits)
        if holding and await _save(guide, function, holding[0]):
            return f"Mended {function.name} at line {function.lines[line] + 1} of {function.path}."
    return None


async def _places(guide: Guide, suspects: Sequence[Facts]) -> list[tuple[Facts, int]]:
    """No caller should be made to work around its helper.

    So the innermost functions that get their own examples wrong clear all else, except for helpers that have no
    example, and those come first.
    """
    wrong = [facts for facts in suspects if facts.faults]
    blamed = [facts for facts in wrong if facts.is_to_blame(wrong)] or wrong or suspects
    in_helpers, others, taken = list[tuple[Facts, int]](), list[tuple[Facts, int]](), list[Facts]()
    for own in suspects:
        is_helper = not own.outcomes and any(caller.calls(own) for caller in (*blamed, *taken))
        if is_helper or own in blamed:
            taken.append(own)
            outcomes = own.outcomes if own.faults else own.outcomes | await tried_on_tests(guide, own.function)
            facts = Facts(own.function, list(outcomes), outcomes)
            lines = suspect_lines(own.function, outcomes)
            (in_helpers if is_helper else others).extend((facts, line) for line in lines)
    return [*in_helpers[: _LINES_ASKED // 2], *others, *in_helpers[_LINES_ASKED // 2 :]][:_LINES_ASKED]


async def _go_on(guide: Guide, facts: Facts, line: int, tests: str) -> str:
    """Return the whole lines that the model writes from this one on."""
    function = facts.function
    text = await guide.sources.read(function.path) or ""
    request = request_to_go_on(guide.brief, facts, text, tests, above(function, line))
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
