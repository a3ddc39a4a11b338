"""The ways of doing a task that are compared."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import anyio
import yaml

from agentsmesh import Role, Team
from agentsmesh.core.concurrency import ungrouped
from agentsmesh.core.errors import Stopped
from agentsmesh.core.events import Event
from agentsmesh.core.evidence import Finding
from agentsmesh.core.result import Result
from agentsmesh.core.shipped import shipped
from agentsmesh.core.values import Json
from agentsmesh.evals.scoring import Score, is_final, score
from agentsmesh.evals.stage import Stage
from agentsmesh.evals.suite import Task
from agentsmesh.scenario.history import usage_of
from agentsmesh.team.answers import Review, read
from agentsmesh.team.coding import DEFAULT_EFFORT
from benchmarks.lift.baselines import Opinion, PlainLoop
from benchmarks.lift.cache import CachedModel
from benchmarks.lift.convert import SOURCE

REPAIRS = ("team", "plain", "coder", "rewriter", "rewriter-long", "no-planner", "no-tester", "no-reviewer")
REVIEWS = ("review", "opinion")
AT_ITS_WORD = "first-word"
"""Read from the journal of `review`."""

REWRITER = Role(name="rewriter", extends="coder", tools=["read_file", "edit_file", "write_file"])
"""A Coder that can run nothing itself, so that the tests' results are all the feedback that it gets."""

_ALONE = {"coder": "coder", "rewriter": REWRITER.name, "rewriter-long": REWRITER.name}
_LEFT_OUT = dict.fromkeys(_ALONE, ("planner", "tester", "reviewer")) | {
    f"no-{role}": (role,) for role in ("planner", "tester", "reviewer")
}


@dataclass(frozen=True)
class Contest:
    team: Team
    model: CachedModel
    limit_s: float
    folder: Path
    """For scenario files."""

    async def run(self, method: str, task: Task, row: Json) -> dict[str, Score]:
        """Return the score by method. Raises Stopped if the model is out of order, which is no method's fault."""
        await self.model.warm_up()
        with closing(Stage(self._team_of(method), task)) as stage:
            await stage.set_up()
            if method in ("plain", "opinion"):
                return {method: await score(stage, await self._alone(method, stage, row))}
            result = await self._together(method, stage)
            events = self.team.history.store.events(self.team.history.store.find(result.run_id))
            if result.seconds < self.limit_s and not is_final(result, events):
                raise Stopped(result.reason)
            scores = {method: await score(stage, result, events)}
            return scores | ({AT_ITS_WORD: await score(stage, _first_word(result, events))} if task.patch else {})

    def _team_of(self, method: str) -> Team:
        if method not in _ALONE:
            return self.team
        desk = self.team.desk
        candidates, rounds = DEFAULT_EFFORT[desk.settings.style_of(desk.book.get("coder"))]
        return self.team.for_repo(
            desk.project.root, candidates=1, rounds=rounds * (candidates if method == "rewriter-long" else 1)
        )

    async def _alone(self, method: str, stage: Stage, row: Json) -> Result:
        baseline = PlainLoop(self.model, stage, row) if method == "plain" else Opinion(self.model, stage)
        with self.model.timed(self.limit_s):
            await baseline.run()
        return baseline.result.model_copy(update={"seconds": self.model.seconds})

    async def _together(self, method: str, stage: Stage) -> Result:
        async def stop_in_time() -> None:
            with self.model.timed(self.limit_s):
                await anyio.sleep_forever()
            while not self.team.interrupt():  # the run is still being prepared
                await anyio.sleep(0.05)

        with ungrouped():
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(stop_in_time)
                result = await stage.play(self._scenario(method))
                tasks.cancel_scope.cancel()
        return result.model_copy(update={"seconds": self.model.seconds})

    def _scenario(self, method: str) -> str | Path:
        """Take roles out of `solve`. Its step ids stay, and with them the seeds, so kept replies are found."""
        if not (left_out := _LEFT_OUT.get(method)):
            return "solve"
        scenario = yaml.safe_load((shipped("scenarios") / "solve.yaml").read_bytes())
        build, review, verdict = scenario["steps"]
        build = {key: value for key, value in build.items() if key not in left_out}
        build |= {"role": _ALONE.get(method, build["role"]), "tested": True}
        rest = [verdict | {"needs": [build["id"]]}] if "reviewer" in left_out else [review, verdict]
        path = self.folder / f"{method}.yaml"
        path.write_text(json.dumps(scenario | {"name": method, "steps": [build, *rest]}))
        return path


def _first_word(result: Result, events: Sequence[Event]) -> Result:
    """Return the review as it stood before any proof was tried, any finding sent back or any ruling made."""
    own = [event for event in events if event.actor == "reviewer" and "/mend/" not in event.key]
    reviews = filter(None, (read(Review, event.data["output"]) for event in own if event.kind == "report"))
    findings = [
        Finding(id="", path=said.path or SOURCE, severity=said.severity, claim=said.claim)
        for review in reviews
        for said in review.findings
    ]
    seconds = result.seconds - (max(event.clock for event in events) - max((e.clock for e in own), default=0))
    verdict = "changes_requested" if any(finding.stands for finding in findings) else "approved"
    changes = {"findings": tuple(findings), "usage": usage_of(own), "seconds": seconds, "verdict": verdict}
    return result.model_copy(update=changes)
