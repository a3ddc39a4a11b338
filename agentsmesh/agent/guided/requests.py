"""The ways of asking a small model for a function, or for a part of one."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from agentsmesh.agent.guided.examples import Example, documented
from agentsmesh.agent.guided.functions import Function, functions_in, language_of, words_of
from agentsmesh.agent.guided.guide import Guide
from agentsmesh.agent.guided.probing import Outcome, faults_in
from agentsmesh.core.messages import Brief
from agentsmesh.core.text import clip, fenced

Approach = Literal["afresh", "in_steps", "repair"]

APPROACHES: tuple[Approach, ...] = ("afresh", "in_steps", "in_steps", "repair", "afresh", "in_steps")
"""Shown a faulty function, a small model tends to copy it. So most attempts don't show it."""

GOAL_CHARS = 1200
_AFRESH_LINES = 40
_EXAMPLES_SHOWN = 5
_EXAMPLES_FOR_A_LINE = 3
_TEST_CHARS = 900
_FAILURE_CHARS = 400
_CONTEXT_CHARS = 1200


@dataclass(frozen=True, slots=True)
class Facts:
    function: Function
    examples: list[Example]
    outcomes: dict[Example, Outcome]
    """Empty if the examples could not be run."""

    @property
    def faults(self) -> dict[Example, Outcome]:
        return faults_in(self.outcomes)

    @property
    def telling(self) -> list[Example]:
        """The examples, those that fail first."""
        return list(dict.fromkeys([*self.faults, *self.examples]))

    def calls(self, helper: "Facts") -> bool:
        return helper is not self and self.function.calls(helper.function.name)

    def is_to_blame(self, suspects: Iterable["Facts"]) -> bool:
        """Whether it gets its own examples wrong, and no helper of its does so too."""
        return bool(self.faults) and not any(other.faults and self.calls(other) for other in suspects)


@dataclass(frozen=True, slots=True)
class Request:
    background: str
    text: str
    start: str
    shows_body: bool


def request_for(guide: Guide, approach: Approach, facts: Facts, file_text: str, tests: str) -> Request:
    function, brief = facts.function, guide.brief
    language = language_of(function.path)
    is_described = function.doc or facts.examples or function.name in words_of(tests + brief.goal)
    repairs = approach == "repair" or not is_described or function.body.count("\n") > _AFRESH_LINES
    parts = _setting(brief, function, file_text)
    if repairs:
        parts.append(evidence(brief, facts))
        text = f"This code has a bug:\n{fenced(function.source, language)}\n\nWrite `{function.name}` again, corrected."
    else:
        how = " Put a short comment before each step." if approach == "in_steps" else ""
        text = f"Write the {language.title()} function `{function.name}`.{how}"
        text += "" if guide.can_prefill else f"\n{fenced(function.head, language)}"
    in_head = documented(function.name, function.doc)
    if shown := [example for example in facts.telling if example not in in_head]:
        text += _checks(shown[:_EXAMPLES_SHOWN])
    elif tests and not facts.examples:
        parts.append(_tests(tests, language))
    return Request("\n\n".join(filter(None, parts)), text, _start(function, approach), repairs)


def request_to_go_on(brief: Brief, facts: Facts, file_text: str, tests: str, start: str) -> Request:
    """Ask for a Python function as if afresh, with a reply that has already got as far as `start`."""
    parts, text = _setting(brief, facts.function, file_text), f"Write the Python function `{facts.function.name}`."
    if shown := [example for example in facts.telling if not example.home]:
        text += _checks(shown[:_EXAMPLES_FOR_A_LINE])
    else:
        parts.append(_tests(tests, "python"))
    return Request("\n\n".join(parts), text, start, shows_body=True)


def evidence(brief: Brief, facts: Facts | None = None) -> str:
    """Say briefly what goes wrong now."""
    if facts and facts.faults:
        return "\n".join([f"{outcome.of(example)}." for example, outcome in facts.faults.items()][:2])
    if not (said := next(filter(None, brief.failures.values()), "")):
        return ""
    errors = re.findall(r"(?m)^(?:E .*|\s*\w*(?:Error|Exception)\b.*)", said)
    return f"A test fails:\n{fenced(clip(chr(10).join(errors) or said, _FAILURE_CHARS))}"


def objections(brief: Brief) -> str:
    return "\n".join(f"A reviewer objects: {clip(finding.claim, _FAILURE_CHARS)}" for finding in brief.findings[:3])


def _setting(brief: Brief, function: Function, file_text: str) -> list[str]:
    parts = [clip(brief.goal, GOAL_CHARS)]
    if context := _context(function, file_text):
        parts.append(f"This is in {function.path} already:\n{fenced(context, language_of(function.path))}")
    return parts


def _checks(examples: list[Example]) -> str:
    asserts = "\n".join(f"assert {example}" for example in examples)
    return f"\nIt must pass these checks:\n{fenced(asserts, 'python')}"


def _tests(code: str, language: str) -> str:
    return f"These tests must pass:\n{fenced(clip(code, _TEST_CHARS), language)}"


def _start(function: Function, approach: Approach) -> str:
    """The head is read several times as fast as it would be written. The indentation commits the model to a body."""
    indent = re.search(r"(?m)^[ \t]+", function.body)
    if not (function.is_python and indent) or function.body == function.source:
        return function.head if not function.is_python else ""
    return f"{function.head}\n{indent[0]}{'#' * (approach == 'in_steps')}"


def _context(function: Function, file_text: str) -> str:
    """Return the imports, constants and helpers' heads that the present body uses, and its class's constructor."""
    used = set(words_of(function.body)) - {function.name}
    others = functions_in(function.path, file_text)
    inside = {line for other in others for line in other.lines}
    lines = [line for number, line in enumerate(file_text.split("\n")) if number not in inside]
    declared = r"(?:import|from|use) .*|(?:const |let |static )?\w+(?::[^=]*)? = .*[^(\[{]"
    parts = [line for line in lines if re.fullmatch(declared, line) and used & set(words_of(line.partition("=")[0]))]
    for other in (other for other in others if other != function):
        if other.name == "__init__" and other.owner == function.owner:
            parts.append(f"# class {other.owner}\n{other.source}")
        elif other.name in used:
            parts.append(other.head if other.doc else other.source)
    return clip("\n".join(parts), _CONTEXT_CHARS)
