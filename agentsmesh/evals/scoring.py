"""Judges a run against what its task expects."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches

from pydantic import Field

from agentsmesh.core.chat import Usage
from agentsmesh.core.errors import ConfigError
from agentsmesh.core.events import Event
from agentsmesh.core.evidence import Finding
from agentsmesh.core.result import Result
from agentsmesh.core.values import Frozen
from agentsmesh.evals.hidden import hidden_failure
from agentsmesh.evals.stage import Stage
from agentsmesh.evals.suite import Defect, Expected
from agentsmesh.tools.registry import BUILT_IN


class Catch(Frozen):
    """What a review made of a patch."""

    defects: int
    found: int
    false_alarms: int
    """Serious findings that stand and fit no defect."""


class Score(Frozen):
    task: str
    run_id: str
    ending: str
    """The verdict, or the status of a run that has none."""
    misses: tuple[str, ...] = ()
    """Why the task is not solved."""
    right: bool | None = None
    """Whether the patch passes the hidden tests. None if the task has none and does not rule its verdict out."""
    catch: Catch | None = None
    usage: Usage = Field(default_factory=Usage)
    seconds: float = 0.0
    tool_calls: dict[str, int] = Field(default_factory=dict)
    tool_errors: dict[str, int] = Field(default_factory=dict)
    prompts: dict[str, str] = Field(default_factory=dict)
    """The version of each role's prompt."""

    @property
    def solved(self) -> bool:
        return not self.misses


def is_final(result: Result, events: Sequence[Event]) -> bool:
    """Whether the ending is the configuration's doing. A limit is, while an interrupt or a provider's outage is not."""
    if result.status != "stopped":
        return True
    reason = result.reason or ""
    own_limits = (event.data["stopped"] for event in events if event.kind == "report")
    at_a_limit = "--max-" in reason or any(limit in reason for limit in own_limits if limit)
    return at_a_limit and not went_unanswered(result, events)


def went_unanswered(result: Result, events: Sequence[Event]) -> bool:
    """Whether the time ran out before any model or check had answered, as with no worker or a provider that is down."""
    kinds = {event.kind for event in events}
    is_asked = "assignment" in kinds or "check" not in kinds
    return "--max-seconds" in (result.reason or "") and is_asked and "model" not in kinds


async def score(stage: Stage, result: Result, events: Sequence[Event] = ()) -> Score:
    task, ending = stage.task, result.verdict or result.status
    calls = [event.data for event in events if event.kind == "tool"]
    used, failed = Counter(call["name"] for call in calls), Counter(call["name"] for call in calls if not call["ok"])
    versions = next((event.data for event in events if event.kind == "run.started"), {}).get("versions", {})
    _refuse_misspelt(task.expect.tools.unused, {*BUILT_IN, *versions.get("tools", ()), *used})
    catch = catch_of(task.expect.findings, result.findings) if task.patch else None
    failure = await hidden_failure(stage, result.base, result.snapshot)
    misses = [failure, *_unmet(task.expect, result), *_misused(task.expect, used, failed), *_missed(catch)]
    is_cause = any(misses) and result.status != "done"
    if is_cause or (not (task.hidden or task.expect.verdict) and ending in ("stopped", "waiting", "unverified")):
        misses.insert(0, f"The run ended {ending}. {result.reason}")
    is_ruled_out = task.expect.verdict and ending not in task.expect.verdict
    return Score(
        task=task.id,
        run_id=result.run_id,
        ending=ending,
        misses=tuple(filter(None, misses)),
        right=failure is None if task.hidden else False if is_ruled_out else None,
        catch=catch,
        usage=result.usage,
        seconds=result.seconds,
        tool_calls=used,
        tool_errors=failed,
        prompts=versions.get("prompts", {}),
    )


def catch_of(defects: Sequence[Defect], findings: Sequence[Finding]) -> Catch:
    standing = [finding for finding in findings if finding.stands]
    return Catch(
        defects=len(defects),
        found=sum(any(map(defect.is_found_by, standing)) for defect in defects),
        false_alarms=sum(not any(defect.is_found_by(finding) for defect in defects) for finding in standing),
    )


def _refuse_misspelt(unused: Sequence[str], known: Collection[str]) -> None:
    """A misspelt tool is never called. Any other unknown name may be a tool of another configuration."""
    for name in unused:
        if name not in known and (meant := get_close_matches(name, known, n=1, cutoff=0.85)):
            raise ConfigError(f"`expect.tools.unused` names {name!r}, which is no tool. Did you mean {meant[0]!r}?")


def _unmet(expected: Expected, result: Result) -> Iterator[str]:
    ending, output = result.verdict or result.status, result.as_json()["output"]
    if expected.verdict and ending not in expected.verdict:
        yield f"The run ended {ending}, not {' or '.join(expected.verdict)}."
    answer = output if isinstance(output, str) else json.dumps(output or "", ensure_ascii=False)
    yield from (f"The answer lacks {text!r}." for text in expected.output if text.lower() not in answer.lower())


def _misused(expected: Expected, used: Counter[str], failed: Counter[str]) -> Iterator[str]:
    yield from (f"{tool} was never called." for tool in expected.tools.used if not used[tool])
    yield from (f"{tool} was called." for tool in expected.tools.unused if used[tool])
    yield from (f"{tool} never failed." for tool in expected.tools.failed if not failed[tool])


def _missed(catch: Catch | None) -> Iterator[str]:
    if catch and catch.found < catch.defects:
        yield f"Defects found: {catch.found} of {catch.defects}."
    if catch and catch.false_alarms:
        yield f"False alarms: {catch.false_alarms}."
