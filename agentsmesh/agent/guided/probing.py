"""Runs a Python function on examples, through the role's own `run_shell`."""

import json
import posixpath
import re
import shlex
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, Literal, NamedTuple

from agentsmesh.agent.guided.examples import Example, asserted, documented
from agentsmesh.agent.guided.functions import Function, words_of
from agentsmesh.agent.guided.guide import Guide
from agentsmesh.agent.guided.tweaks import Tweak, tweaks
from agentsmesh.checks.protect import is_test_file
from agentsmesh.core.text import count

_EXAMPLES_KEPT = 30
_TEST_FILES_READ = 5
_TWEAKS_TRIED = 600
_PROOF_S = 5


class Outcome(NamedTuple):
    kind: Literal["holds", "differs", "raises", "hangs"]
    seen: str
    line_bits: int

    def ran(self, line: int) -> bool:
        """Whether the call reached a line of the function, count from 0."""
        return bool(self.line_bits >> line & 1)

    def of(self, example: Example) -> str:
        """Say what went wrong."""
        did = {"differs": f"returns {self.seen}", "raises": f"raises {self.seen}", "hangs": "does not return"}
        wanted = "" if example.expected is None else f", but should return {example.expected}"
        return f"{example.call} {did[self.kind]}{wanted}"


def stated_examples(function: Function, goal: str) -> list[Example]:
    """Return the examples in the goal and in the function's documentation."""
    found = documented(function.name, f"{goal}\n\n{function.doc}") if function.is_plain else []
    return found[:_EXAMPLES_KEPT]


async def tested_examples(guide: Guide, function: Function) -> list[Example]:
    """Return the examples in the project's tests, those of failing files first."""
    if not function.is_plain:
        return []
    paths = sorted(
        filter(is_test_file, await guide.sources.holding([function.name])), key=lambda p: p not in guide.brief.files
    )
    texts = [await guide.sources.read(path) or "" for path in paths[:_TEST_FILES_READ]]
    return list(dict.fromkeys(found for text in texts for found in asserted(function.name, text)))[:_EXAMPLES_KEPT]


async def tried_on_tests(guide: Guide, function: Function) -> dict[Example, Outcome]:
    """Run the failing tests, and others of their files, as examples. Keep those that reach the function.

    They run without their runner, so one that needs a fixture drops out.
    """
    failing, tests = {word for name in guide.brief.failures for word in words_of(name)}, {}
    for path in guide.brief.files[:_TEST_FILES_READ]:
        is_unittest = "TestCase" in (await guide.sources.read(path) or "")
        for test in await guide.sources.functions(path):
            if test.is_python and test.name.startswith("test"):
                tests[Example(_call_of(test, is_unittest=is_unittest), None, path)] = test
    nearest = sorted(tests, key=lambda one: (tests[one].name not in failing, function.name not in tests[one].body))
    outcomes = await try_examples(guide, function, nearest[:_EXAMPLES_KEPT])
    return {
        example: outcome
        for example, outcome in outcomes.items()
        if outcome.line_bits and (outcome.kind == "holds" or tests[example].name in failing)
    }


def _call_of(test: Function, *, is_unittest: bool) -> str:
    if not test.owner:
        return f"{test.name}()"
    return f"{test.owner}({test.name!r}).debug()" if is_unittest else f"{test.owner}().{test.name}()"


def can_try(guide: Guide, function: Function) -> bool:
    return function.is_plain and guide.has("run_shell")


async def try_examples(guide: Guide, function: Function, examples: Sequence[Example]) -> dict[Example, Outcome]:
    """Return what the function's source does in its module as that is now. Nothing if it could not be run."""
    outcomes = await _trial(guide, function, examples, [])
    return {example: Outcome(*outcome) for example, outcome in zip(examples, outcomes, strict=False)}


def faults_in(outcomes: dict[Example, Outcome]) -> dict[Example, Outcome]:
    return {example: outcome for example, outcome in outcomes.items() if outcome.kind != "holds"}


async def find_tweak(guide: Guide, function: Function, examples: Sequence[Example]) -> str | None:
    """Return the function with one small edit that makes every example hold.

    If the examples don't outnumber the edits that pass, they pin too little, and any of those may pass by chance.
    """
    tried = tweaks(function.source)[:_TWEAKS_TRIED] if len(examples) > 1 and function.is_plain else []
    holding = await try_edits(guide, function, examples, tried)
    return holding[0] if 0 < len(holding) < len(examples) else None


async def try_edits(guide: Guide, function: Function, examples: Sequence[Example], edits: Sequence[Tweak]) -> list[str]:
    """Return the function's source after each edit with which every example holds."""
    holding = await _trial(guide, function, examples, edits) if edits else []
    return [edits[number].apply(function.source) for number in holding]


async def proof_of(guide: Guide, function: Function, example: Example, outcome: Outcome | None = None) -> str:
    """Return a command that fails unless the example holds."""
    root, module = await guide.sources.module_of(function.path)
    statements = [
        f"from {module} import {function.name}",
        example.call if example.expected is None else f"assert {example}",
    ]
    if root != ".":
        statements.insert(0, f"import sys; sys.path.insert(0, {root!r})")
    if outcome is None or outcome.kind == "hangs":
        statements.insert(-1, f"import signal; signal.alarm({_PROOF_S})")
    code = "; ".join(statements)
    is_tame = "'" in code and not re.search(r'["$`\\!]', code)  # reads better than what shlex makes of quotes
    return f"{_python(guide)} -c " + (f'"{code}"' if is_tame else shlex.quote(code))


async def _trial(guide: Guide, function: Function, examples: Sequence[Example], edits: Sequence[Tweak]) -> list[Any]:
    if not (examples and function.is_python and guide.has("run_shell")):
        return []
    modules = {
        path: await guide.sources.module_of(path) for path in {function.path, *(e.home for e in examples)} if path
    }
    order = {
        "module": modules[function.path],
        "owner": function.owner,
        "name": function.name,
        "source": function.source,
        "tweaks": edits,
        "examples": [[example.call, example.expected, modules[example.home or function.path]] for example in examples],
    }
    program = (files(__package__) / "trial.py").read_text(encoding="utf-8")
    # The comment is what people see of the command, in the live view and in a request for approval.
    versions = f"{count(len(edits), 'version')} of " if edits else ""
    heading = f"# try {versions}{function.name} on {count(len(examples), 'example')}"
    command = f"{heading}\n{_python(guide)} -B -c {shlex.quote(program)} {shlex.quote(json.dumps(order))}"
    printed = re.search(r"(?m)^trial: (\[.*\])$", (await guide.call("run_shell", {"command": command})).content)
    try:
        return list(json.loads(printed[1])) if printed else []
    except ValueError:
        return []


def _python(guide: Guide) -> str:
    """Return the interpreter that runs the project's tests."""
    found = re.search(r"(?:^|\s)([\w./-]*/)?(python[\d.]*|pytest)(?=\s|$)", guide.brief.test_command or "")
    if not found or (found[2] == "pytest" and not found[1]):
        return "python3"
    return posixpath.join(found[1] or "", found[2].replace("pytest", "python"))
