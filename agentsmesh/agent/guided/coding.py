"""The duty `code`. Candidates differ in which function they take on, and in how."""

from agentsmesh.agent.guided import creating
from agentsmesh.agent.guided.functions import Function, functions_in, language_of
from agentsmesh.agent.guided.guide import Guide
from agentsmesh.agent.guided.mending import mend
from agentsmesh.agent.guided.probing import stated_examples, tested_examples, try_examples
from agentsmesh.agent.guided.requests import APPROACHES, Facts, objections, request_for
from agentsmesh.agent.guided.splicing import splice
from agentsmesh.agent.guided.suspects import Scores, failing_code, find_suspects, ranked, take_turn
from agentsmesh.core.values import Json

_TRIES = 3
_EXAMPLES_TIMED = 3
_SHOWN_WRONG, _SHOWN_RIGHT = 4.0, 0.3
_AFTER_THE_FUNCTION = (
    "\nprint(",
    "\nassert ",
    "\nif __name__",
    "\n# Test",
    "\n# Example",
    "\ndef test",
    "\ndef check(",
)


async def code(guide: Guide) -> Json:
    brief = guide.brief
    if (
        brief.findings
        and not brief.failures
        and not any(finding.evidence == "reproduced" for finding in brief.findings)
    ):
        reason = "The checks pass, and nothing that was run shows this."
        if not any(finding.rebuttal for finding in brief.findings):  # else the Manager has upheld them
            rebuttals = [{"finding": finding.id, "reason": reason} for finding in brief.findings]
            return {"summary": "Changed nothing: no finding is proven.", "rebuttals": rebuttals}
    if missing := await creating.find_missing(guide):
        return {"summary": await creating.add(guide, missing)}
    found = await find_suspects(guide.sources, brief)
    scores = {function: score for function, score in found.items() if guide.sources.may_fix(function.path)}
    if not scores:
        return {"summary": await creating.change_a_file(guide)}
    facts = {function: await _facts(guide, function) for function in scores}
    scores = _weighed(scores, facts)
    return {
        "summary": await mend(guide, [facts[function] for function in scores]) or await _rewrite(guide, scores, facts)
    }


async def _facts(guide: Guide, function: Function) -> Facts:
    stated = stated_examples(function, guide.brief.goal)
    examples = list(dict.fromkeys([*await tested_examples(guide, function), *stated]))
    return Facts(function, examples, await try_examples(guide, function, examples))


def _weighed(scores: Scores, facts: dict[Function, Facts]) -> Scores:
    def weight(own: Facts) -> float:
        if own.is_to_blame(facts.values()):
            return _SHOWN_WRONG
        return _SHOWN_RIGHT if own.outcomes and not own.faults else 1

    return ranked({function: score * weight(facts[function]) for function, score in scores.items()})


async def _rewrite(guide: Guide, scores: Scores, facts: dict[Function, Facts]) -> str:
    """A reply that is no use costs less to ask for again, in another way, than to check."""
    brief, tests = guide.brief, await failing_code(guide.sources, guide.brief)
    for retry in range(_TRIES):
        function, earlier = take_turn(scores, brief.candidate + retry)
        turn = 2 * earlier + brief.round - 1 - retry * (len(scores) == 1)
        approach = APPROACHES[turn % len(APPROACHES)]
        text = await guide.sources.read(function.path) or ""
        request = request_for(guide, approach, facts[function], text, tests)
        written = await guide.ask_code(
            request.text,
            language_of(function.path),
            request.start,
            background="\n\n".join(filter(None, [request.background, objections(brief)])),
            stop=_AFTER_THE_FUNCTION if function.is_python else (),
            temperature=0 if brief.candidate == 1 and not retry else min(0.4 + 0.05 * turn, 0.9),
            top_p=0.95,
            max_tokens=300 + len(function.body) // 2 + (0 if guide.can_prefill else len(function.head)),
        )
        edited = splice(text, function, written)
        if (
            edited
            and not await _hangs(guide, facts[function], edited)
            and await guide.save(function.path, text, edited)
        ):
            return f"{'Repaired' if request.shows_body else 'Rewrote'} {function.name} in {function.path}."
    return creating.NOTHING_USABLE


async def _hangs(guide: Guide, facts: Facts, edited: str) -> bool:
    """An endless loop shows in seconds on an example, where the tests would wait out their deadline."""
    old = facts.function
    new = next((new for new in functions_in(old.path, edited) if (new.owner, new.name) == (old.owner, old.name)), old)
    outcomes = await try_examples(guide, new, facts.telling[:_EXAMPLES_TIMED])
    return any(outcome.kind == "hangs" for outcome in outcomes.values())
