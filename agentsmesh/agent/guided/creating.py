"""The duty `code` where no function is there to be replaced: new functions, new files, and edits to other text."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from agentsmesh.agent.guided.functions import language_of, parse, words_of
from agentsmesh.agent.guided.guide import Guide, object_of
from agentsmesh.agent.guided.requests import GOAL_CHARS, evidence, objections
from agentsmesh.agent.guided.sources import paths_in
from agentsmesh.agent.guided.splicing import appended
from agentsmesh.agent.guided.suspects import failing_code
from agentsmesh.core.text import clip, fenced, lines_of

_WHOLE_FILE_CHARS = 3000
_EXCERPT_LINES = 30
_FILES_OFFERED = 20
_TEST_CHARS = 1500
NOTHING_USABLE = "Changed nothing: the model wrote no usable code."
_NO_MODULE = re.compile(r"No module named '([\w.]+)'")
_NO_NAME = re.compile(
    r"cannot import name '(?P<a>\w+)' from '(?P<in_a>[\w.]+)'|module '(?P<in_b>[\w.]+)' has no attribute '(?P<b>\w+)'"
)
_ASKED_FOR = re.compile(r"(?i)\b(?:add|create|write|implement)\b[^.\n`(]{0,30}?(?:`(\w+)[`(]|\b(\w+)\(|function (\w+))")


class Missing(NamedTuple):
    path: str
    name: str | None
    """None if the whole file is missing."""


async def find_missing(guide: Guide) -> Missing | None:
    """Return what the failing tests import, or the goal asks for, and is not there."""
    sources, goal, said = guide.sources, guide.brief.goal, "\n".join(guide.brief.failures.values())
    paths, named = await sources.paths(), await sources.named_in(goal)
    there = {PurePosixPath(path).name for path in paths}
    new = [path for path in paths_in(goal) if PurePosixPath(path).name not in there and language_of(path)]
    found: list[Missing] = [Missing(path, None) for path in new if re.search(r"(?i)\b(add|create|write|new)\b", goal)]
    if lacking := _NO_NAME.search(said):
        stem = (lacking["in_a"] or lacking["in_b"]).replace(".", "/")
        homes = (path for path in paths if f"/{path}".endswith((f"/{stem}.py", f"/{stem}/__init__.py")))
        found += [Missing(path, lacking["a"] or lacking["b"]) for path in homes]
    if module := _NO_MODULE.search(said):
        path = module[1].replace(".", "/") + ".py"
        is_in_src = "/" in path and any(other.startswith(f"src/{path.partition('/')[0]}/") for other in paths)
        found.append(Missing(f"src/{path}" if is_in_src else path, None))
    for asked in _ASKED_FOR.finditer(goal):
        name = next(filter(None, asked.groups()))
        if not any(map(sources.may_fix, await sources.holding([name]))):
            homes = (path for path in named or await _likely_files(guide) if language_of(path))
            found += [Missing(path, name) for path in homes]
    return next((one for one in found if sources.may_fix(one.path) and (one.name or one.path not in paths)), None)


async def add(guide: Guide, missing: Missing) -> str:
    path, name = missing
    before = await guide.sources.read(path)
    shown = f"{path} holds:\n{fenced(clip(before, _TEST_CHARS), language_of(path))}\n\n" if before else ""
    code = await _ask(guide, path, f"{shown}Write only the new `{name}`." if name else f"Write the file {path}.")
    after = appended(before or "", path, name, code) if name else f"{code}\n"
    if not await _save(guide, path, before, after):
        return NOTHING_USABLE
    return f"Added {name} to {path}." if name else f"Wrote {path}."


async def change_a_file(guide: Guide) -> str:
    """Have the model write a short file again, or the part of a long one that has most to do with the goal."""
    named = list(filter(guide.sources.may_fix, await guide.sources.named_in(guide.brief.goal)))
    if not (paths := named or await _likely_files(guide)):
        return "Changed nothing: no file fits the goal. Name one in it."
    path = paths[(guide.brief.candidate - 1) % len(paths)]
    if not named and len(paths) > 1 and guide.brief.candidate == 1:
        question = "Which of these files must change?\n" + "\n".join(paths)
        choice = await guide.ask_json(
            question, object_of(path={"enum": paths}), background=clip(guide.brief.goal, GOAL_CHARS)
        )
        path = choice["path"] if choice and choice["path"] in paths else path
    if (before := await guide.sources.read(path)) is None:
        return f"Changed nothing: {path} is not a text file of a size that can be read."
    lines = lines_of(before)
    part = slice(None) if len(before) <= _WHOLE_FILE_CHARS else _nearest(lines, guide.brief.goal)
    old = "".join(lines[part])
    what = path if old == before else f"This part of {path}"
    code = await _ask(
        guide, path, f"{what}:\n{fenced(old, language_of(path))}\n\nWrite all of it again, with the change."
    )
    lines[part] = [f"{code}\n"]
    is_whole = len(code) > len(old.strip()) // 2  # a small model often gives only the lines that it changed
    return f"Changed {path}." if is_whole and await _save(guide, path, before, "".join(lines)) else NOTHING_USABLE


async def _ask(guide: Guide, path: str, text: str) -> str:
    brief = guide.brief
    tests = await failing_code(guide.sources, brief)
    shown = tests and f"These tests must pass:\n{fenced(clip(tests, _TEST_CHARS))}"
    background = "\n\n".join(filter(None, [clip(brief.goal, GOAL_CHARS), shown, evidence(brief), objections(brief)]))
    temperature = 0 if brief.candidate == brief.round == 1 else 0.6
    return await guide.ask_code(
        text, language_of(path), background=background, temperature=temperature, max_tokens=500 + len(text) // 2
    )


async def _save(guide: Guide, path: str, before: str | None, after: str | None) -> bool:
    if not after or after.split() == (before or "").split() or (path.endswith(".py") and not parse(after)):
        return False
    return await guide.save(path, before, after)


async def _likely_files(guide: Guide) -> list[str]:
    """Return the files that may be changed, those first whose paths the goal and the failing tests mention."""
    tests = [await guide.sources.read(path) or "" for path in guide.brief.files[:3]]
    words = set(words_of(" ".join([guide.brief.goal, *tests]).lower()))
    paths = filter(guide.sources.may_fix, await guide.sources.paths())
    order = sorted(
        paths,
        key=lambda path: (-len(words & set(words_of(path.lower())[:-1] or [path.lower()])), not language_of(path)),
    )
    return order[:_FILES_OFFERED]


def _nearest(lines: list[str], goal: str) -> slice:
    words = {word for word in words_of(goal) if len(word) > 3}
    best = max(range(len(lines)), key=lambda at: len(words & set(words_of(lines[at]))))
    return slice(max(0, best - _EXCERPT_LINES // 2), best + _EXCERPT_LINES // 2)
