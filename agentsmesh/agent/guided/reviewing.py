"""The duties `review` and `critique`. What can be run is run; the model's bare opinion is asked only of the rest."""

import re
from difflib import SequenceMatcher

from agentsmesh.agent.guided.examples import Example
from agentsmesh.agent.guided.functions import Function, language_of
from agentsmesh.agent.guided.guide import Guide, object_of, sentence
from agentsmesh.agent.guided.probing import (
    Outcome,
    can_try,
    faults_in,
    proof_of,
    stated_examples,
    tested_examples,
    try_examples,
)
from agentsmesh.agent.guided.requests import GOAL_CHARS
from agentsmesh.agent.guided.splicing import is_same
from agentsmesh.agent.guided.testing import imagine_examples
from agentsmesh.checks.protect import is_test_file
from agentsmesh.core.text import clip, fenced
from agentsmesh.core.values import Json
from agentsmesh.workspace.patches import split_by_file

_FUNCTIONS_TRIED = 8
_QUOTES_OFFERED = 60
_QUOTE_CHARS = 160
_EASILY_GUESSED = ("True", "False", "None", "0", "1", "-1", "[]", "''", "{}")
_ODD_ARGUMENT = re.compile(r"\[\]|\{\}|\(\)|''|None|-\d|[(, ]0[,)]")


async def review(guide: Guide) -> Json | None:
    if guide.brief.findings:  # a proof that did not hold would not hold when asked for again
        return {"findings": []}
    findings, untried, room = [], [], _FUNCTIONS_TRIED
    for path, diff in _sections(guide):
        changed = await _changed(guide, path, diff)
        is_covered = _is_within(diff, changed)
        for old, new in changed:
            room -= 1
            found = await _probe(guide, old, new) if old and room >= 0 and can_try(guide, new) else None
            findings += found or []
            is_covered &= found is not None
        if not is_covered and not (is_test_file(path) and "\n--- /dev/null" in diff):
            untried.append((path, diff))
    if untried:
        findings += await _opinion(guide, untried)
    return None if guide.hurried and not findings else {"findings": findings}


async def critique(guide: Guide) -> Json | None:
    if guide.brief.findings:
        return {"findings": []}
    text = guide.brief.text
    quotes = _quotes(re.split(r"(?<=[.!?])\s+|\n", text))
    shown = f"The task: {clip(guide.brief.goal, GOAL_CHARS)}\n\nThe text:\n{fenced(text)}"
    doubt = await _doubt(guide, shown, "Does the text do its task, or does it have a serious mistake?", quotes)
    return None if guide.hurried and not doubt else {"findings": [doubt | {"severity": "major"}] if doubt else []}


def _sections(guide: Guide) -> list[tuple[str, str]]:
    """Return each file's path with its part of the diff."""
    parts = [part.decode() for part in split_by_file(guide.brief.text.encode(errors="replace"))]
    paths = sorted(guide.brief.files, key=len, reverse=True)
    return [(next((path for path in paths if f"b/{path}" in part.partition("\n")[0]), ""), part) for part in parts]


async def _changed(guide: Guide, path: str, diff: str) -> list[tuple[Function | None, Function]]:
    """Return the old and the new version of the functions that changed within this diff, which may be part of more."""
    if not guide.brief.base or is_test_file(path):
        return []
    hunks = re.findall(r"(?m)^@@ \S+ \+(\d+)(?:,(\d+))? @@", diff)
    shown = {int(start) - 1 + offset for start, length in hunks for offset in range(int(length or 1))}
    before = {(old.owner, old.name): old for old in await guide.sources.functions(path, guide.brief.base)}
    pairs = ((before.get((new.owner, new.name)), new) for new in await guide.sources.functions(path))
    return [(old, new) for old, new in pairs if shown.intersection(new.lines) and not (old and is_same(old, new))]


async def _probe(guide: Guide, old: Function, new: Function) -> list[Json] | None:
    """Run both versions, and report a call that only the old one gets right. None if no call could be run."""
    stated = stated_examples(new, guide.brief.goal)
    known = list(dict.fromkeys([*stated, *await tested_examples(guide, new)]))
    after, before = await try_examples(guide, new, known), await try_examples(guide, old, known)
    if broken := [example for example in stated if _regresses(example, before, after)]:
        return [await _finding(guide, old, new, broken[0], after[broken[0]], "as documented")]
    guesses = await imagine_examples(guide, new)
    calls = _fair(guesses, is_meant=bool(faults_in(before) or guide.brief.goal or old.doc != new.doc))
    doubts = [guess for guess in guesses if guess not in calls and guess.expected not in _EASILY_GUESSED]
    tried = await try_examples(guide, new, [*calls, *doubts])
    earlier = await try_examples(guide, old, list(faults_in(tried)))
    refuses_more = new.body.count("raise ") > old.body.count("raise ") or new.signature != old.signature
    for call in calls:
        if _regresses(call, earlier, tried) and not (refuses_more and tried[call].kind == "raises"):
            finding = await _finding(guide, old, new, call, tried[call], "")
            return [finding | {"severity": "minor"} if faults_in(before) else finding]
    for guess in (guess for guess in doubts if _regresses(guess, earlier, tried) and tried[guess].kind == "differs"):
        claim = f"{guess.call} returned {guess.expected}, as the model expects, and now returns {tried[guess].seen}."
        finding = await _finding(guide, old, new, guess, tried[guess], "")
        return [finding | {"severity": "minor", "claim": f"{claim} Check that this is meant."}]
    ran = [outcome for outcome in (*after.values(), *tried.values()) if outcome.kind != "raises"]
    return [] if ran else None


def _fair(guesses: list[Example], *, is_meant: bool) -> list[Example]:
    """Keep of the model's examples what cannot merely pin the old behaviour.

    A result counts only if the old code agrees with it by more than chance, and is not meant to change. Code that is
    meant to change may also have given nonsense for an empty or negative argument, and now fails on it with reason.
    """
    if is_meant:
        return [Example(guess.call, None) for guess in guesses if not _ODD_ARGUMENT.search(guess.call)]
    return [Example(guess.call, None) if guess.expected in _EASILY_GUESSED else guess for guess in guesses]


def _is_within(diff: str, changed: list[tuple[Function | None, Function]]) -> bool:
    """Whether the diff changes nothing but these functions and imports."""
    theirs = {line.strip() for pair in changed for one in pair if one for line in one.source.split("\n")}
    others = {line[1:].strip() for mark in "+-" for line in _marked(diff, mark)} - theirs
    return bool(changed) and all(re.match(r"$|import |from ", line) for line in others)


def _regresses(example: Example, before: dict[Example, Outcome], after: dict[Example, Outcome]) -> bool:
    return example in faults_in(after) and example in before and before[example].kind == "holds"


async def _finding(guide: Guide, old: Function, new: Function, example: Example, outcome: Outcome, why: str) -> Json:
    before, after = ([line.strip() for line in function.source.split("\n")] for function in (old, new))
    edits = [edit for edit in SequenceMatcher(None, before, after, autojunk=False).get_opcodes() if edit[0] != "equal"]
    body_start = len(after) - len(new.body.split("\n"))
    at = next((edit[3] for edit in edits if edit[3] >= body_start), body_start)
    return {
        "path": new.path,
        "quote": next(filter(None, [*after[at:], *reversed(after)])),
        "severity": "major",
        "claim": f"{outcome.of(example)}{why and f', {why}'}. It worked before this change.",
        "proof": await proof_of(guide, new, example, outcome),
    }


async def _opinion(guide: Guide, sections: list[tuple[str, str]]) -> list[Json]:
    """Without a proof it is only `minor`: a small model's word is not enough to block a change."""
    marked = [(path, line[1:]) for mark in "+-" for path, diff in sections for line in _marked(diff, mark)]
    homes = {quote: path for path, line in reversed(marked) for quote in _quotes([line])}
    purpose = guide.brief.goal and f"The change is for this: {clip(guide.brief.goal, GOAL_CHARS)}\n\n"
    shown = purpose + fenced("".join(diff for _, diff in sections), "diff")
    question = "Is this change fine, or does it have a serious mistake?"
    if not (doubt := await _doubt(guide, shown, question, _quotes([line for _, line in marked]))):
        return []
    path = homes.get(doubt["quote"], sections[0][0])
    proof = await _proof(guide, path, doubt["claim"], shown)
    return [doubt | {"path": path, "severity": "major" if proof else "minor"} | ({"proof": proof} if proof else {})]


async def _proof(guide: Guide, path: str, claim: str, shown: str) -> str | None:
    """Return a command that fails now, if the model can write one. The runtime then tries it on both sides."""
    if not (guide.has("run_shell") and language_of(path)):
        return None
    question = (
        f"{claim}\n\nWrite one short shell command that runs the code in {path}, and fails if it has that mistake."
    )
    command = await guide.ask_code(question, "sh", background=shown, max_tokens=150)
    stem = path.rpartition("/")[2].partition(".")[0]
    if stem not in command or re.search(r"\b(grep|diff|git|cmp)\b", command):  # those would only pin the old text
        return None
    result = await guide.call("run_shell", {"command": command})
    is_misspelt = re.search(
        r"(?i)not found|no such|syntax ?error|cannot find|no module|not defined|^Error: ", result.content
    )
    return None if result.ok or is_misspelt else command


async def _doubt(guide: Guide, shown: str, question: str, quotes: list[str]) -> Json | None:
    """Return `{quote, claim}` if the model sees a mistake. The quote is chosen from a list, so it is always real."""
    if not quotes:
        return None
    verdict = object_of(answer={"enum": ["fine", "mistake"]})
    said = await guide.ask_json(f"{shown}\n\n{question}", verdict, max_tokens=20, final=True)
    if not said or said["answer"] != "mistake":
        return None
    form = object_of(quote={"enum": quotes}, claim=sentence())
    doubt = await guide.ask_json(
        f"{shown}\n\nQuote the mistake, and say in one sentence what is wrong.", form, max_tokens=200
    )
    return {"quote": str(doubt["quote"]), "claim": str(doubt["claim"])} if doubt else None


def _marked(diff: str, mark: str) -> list[str]:
    return [line for line in diff.partition("\n@@ ")[2].split("\n")[1:] if line.startswith(mark)]


def _quotes(pieces: list[str]) -> list[str]:
    wordy = (piece.strip()[:_QUOTE_CHARS] for piece in pieces if re.search(r"\w", piece))
    return list(dict.fromkeys(wordy))[:_QUOTES_OFFERED]
