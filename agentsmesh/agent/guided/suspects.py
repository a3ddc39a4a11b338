"""Finds the functions that may be at fault, from the goal, the tracebacks and what the failing tests call."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from agentsmesh.agent.guided.functions import Function, words_of
from agentsmesh.agent.guided.sources import Sources
from agentsmesh.checks.protect import is_test_file
from agentsmesh.core.messages import Brief

Scores = dict[Function, float]

# How much each kind of sign counts.
_IN_FINDING, _NAMED_AS_CODE, _RAISED, _TESTED, _NAMED, _SHARED_WORD = 12.0, 6.0, 4.0, 2.0, 2.0, 0.7
_PASSED_TO_HELPER = 0.5
_HELPER_DEPTH = 3
_FILES_READ = 25
_FAILURES_READ = 10
_SUSPECTS_KEPT = 6
_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)|(?<![\w./-])([\w./-]+\.\w+):(\d+)')
_ENDING = re.compile(r"(ing|ed|es|s|e)$")


async def find_suspects(sources: Sources, brief: Brief) -> Scores:
    """Return the likeliest first."""
    scores: Scores = defaultdict(float)
    tests = await failing_tests(sources, brief)
    for path, code in tests:
        for function in await _used_by(sources, path, code):
            scores[function] = _TESTED
    for function in await _defining(sources, words_of(brief.goal), brief.goal):
        scores[function] += _mention(function, brief.goal, is_tested=function in scores or not tests)
    for function in {
        f for text in list(brief.failures.values())[:_FAILURES_READ] for f in await _raised(sources, text)
    }:
        scores[function] += _RAISED
    for finding in brief.findings:
        for function in await _at(sources, finding.path or "", finding.line or 0):
            scores[function] += _IN_FINDING
    named = await sources.named_in(brief.goal)
    if not any(scores.values()) and brief.failures:
        scores.update({function: _NAMED for path in named for function in await sources.functions(path)})
    scores = await _with_helpers(sources, {function: score for function, score in scores.items() if score})
    goal = _stems(brief.goal)
    for function in scores:
        shared = goal & _stems(f"{function.name} {function.doc[:300]}")
        scores[function] += _SHARED_WORD * min(len(shared), 5) + _NAMED * (function.path in named)
    return ranked({function: score for function, score in scores.items() if not is_test_file(function.path)})


def ranked(scores: Scores) -> Scores:
    order = sorted(scores, key=lambda function: (-scores[function], function.path, function.lines.start))
    return {function: scores[function] for function in order[:_SUSPECTS_KEPT]}


def take_turn(scores: Scores, turn: int) -> tuple[Function, int]:
    """Share out attempts in proportion to suspicion. Return whose turn it is, and how many it has had before."""
    had = dict.fromkeys(scores, 0)
    for _ in range(turn):
        chosen = max(scores, key=lambda function: scores[function] / (2 * had[function] + 1))
        had[chosen] += 1
    return chosen, had[chosen] - 1


async def failing_tests(sources: Sources, brief: Brief) -> list[tuple[str, str]]:
    """Return the path and the code of the failing tests with their fixtures, or all of a file where none is known."""
    said = "\n".join([brief.test_command or "", *list(brief.failures.values())[:_FAILURES_READ]])
    paths = brief.files or tuple(filter(is_test_file, await sources.named_in(said) if brief.failures else ()))
    names, found = {word for name in brief.failures for word in words_of(name)}, []
    for path in list(dict.fromkeys(paths))[:_FAILURES_READ]:
        functions = await sources.functions(path)
        own = [function for function in functions if function.name in names]
        used = {"setUp", *(word for function in own for word in words_of(function.source))} - names
        own += [function for function in functions if own and function.name in used]
        found.append((path, "\n\n".join(function.source for function in own) or await sources.read(path) or ""))
    return found


async def failing_code(sources: Sources, brief: Brief) -> str:
    return "\n\n".join(code for _, code in await failing_tests(sources, brief))


async def _with_helpers(sources: Sources, scores: Scores) -> Scores:
    callers = ranked(scores)
    for _ in range(_HELPER_DEPTH):
        reached: Scores = {}
        for caller, score in callers.items():
            for helper in await _used_by(sources, caller.path, caller.body):
                if score * _PASSED_TO_HELPER > max(scores.get(helper, 0), reached.get(helper, 0)):
                    reached[helper] = score * _PASSED_TO_HELPER
        scores, callers = scores | reached, ranked(reached)
    return scores


async def _used_by(sources: Sources, path: str, code: str) -> list[Function]:
    """Of several functions with one name, take those of the same file, else those of files that it mentions."""
    text = await sources.read(path) or ""
    mentioned, by_name = set(words_of(text)), defaultdict(list)
    for function in await _defining(sources, words_of(code), text, first=[path]):
        by_name[function.name if not function.name.startswith("__") else function.owner].append(function)
    used = []
    for namesakes in by_name.values():
        near = [f for f in namesakes if f.path == path] or [f for f in namesakes if _homes(f.path) & mentioned]
        used += near or (namesakes if len(namesakes) == 1 else [])
    return used


async def _defining(sources: Sources, words: Sequence[str], context: str, first: Iterable[str] = ()) -> list[Function]:
    """In a large project only some files are read: those that `context` mentions, then those with the rarer words."""
    mentioned, wanted = set(words_of(context)), set(words)
    rare = set(await sources.holding(word for word in words if _looks_like_code(word)))
    holding = [path for path in await sources.holding(words) if not is_test_file(path)]
    holding.sort(key=lambda path: (PurePosixPath(path).stem not in mentioned, path not in rare))
    paths = [path for path in dict.fromkeys([*first, *holding[:_FILES_READ]]) if not is_test_file(path)]
    functions = [function for path in paths for function in await sources.functions(path)]
    return [f for f in functions if f.name in wanted or (f.name == "__init__" and f.owner in wanted)]


async def _raised(sources: Sources, failure: str) -> list[Function]:
    """Return the innermost function of a traceback that is not a test's."""
    frames = [(found[1] or found[3], int(found[2] or found[4])) for found in _FRAME.finditer(failure)]
    for path, line in reversed(frames) if any(path.endswith(".py") for path, _ in frames) else frames:
        if not is_test_file(path) and (found := await _at(sources, path.removeprefix("./"), line)):
            return found
    return []


async def _at(sources: Sources, path: str, line: int) -> list[Function]:
    return [function for function in await sources.functions(path) if line - 1 in function.lines]


def _mention(function: Function, goal: str, *, is_tested: bool) -> float:
    """A name that is also a plain word, such as `add`, counts only if nothing points elsewhere."""
    name = function.name
    if name in words_of(goal) and (_looks_like_code(name) or re.search(rf"[`.]{name}\b|\b{name}[(`]", goal)):
        return _NAMED_AS_CODE
    return _NAMED * is_tested


def _looks_like_code(word: str) -> bool:
    return re.search(r"_|[a-z][A-Z\d]", word) is not None


def _homes(path: str) -> set[str]:
    return {PurePosixPath(path).stem, PurePosixPath(path).parent.name}


def _stems(text: str) -> set[str]:
    return {_ENDING.sub("", word.lower()) for word in re.findall(r"[A-Za-z][a-z]{3,}", text)}
