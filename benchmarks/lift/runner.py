"""Goes task by task through every method, so that stopping at any time leaves a paired comparison."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentsmesh import Team
from agentsmesh.core.values import Json, digest
from agentsmesh.evals.results import Entry, Results
from agentsmesh.evals.scoring import Score
from agentsmesh.evals.suite import Task
from benchmarks.lift.cache import CachedModel
from benchmarks.lift.convert import repair_task, review_tasks
from benchmarks.lift.methods import AT_ITS_WORD, REPAIRS, REWRITER, Contest
from benchmarks.lift.tables import repair_table, review_table


@dataclass(frozen=True)
class Lift:
    rows: Sequence[Json]
    methods: Sequence[str]
    model: CachedModel
    limit_s: float
    results: Results

    async def run(self, tell: Callable[[str], None]) -> None:
        """A task that was under way begins again, and its replies so far come from the cache."""
        with tempfile.TemporaryDirectory() as empty:
            name = self.model.name
            settings: Json = {"style": "guided", "max_seconds": self.limit_s}
            async with Team([REWRITER], model=name, models={name: self.model}, repo=empty, **settings) as team:
                contest = Contest(team, self.model, self.limit_s, Path(empty))
                for row in self.rows:
                    if await self._run_row(contest, row, tell):
                        tell(f"\n{self.tables()}")

    def tables(self) -> str:
        repairs = {method: self._scores(method) for method in self.methods if method in REPAIRS}
        reviews = [*self.methods, AT_ITS_WORD] if "review" in self.methods else self.methods
        reviewed = {method: self._scores(method) for method in reviews if method not in REPAIRS}
        return "\n".join(filter(None, [repair_table(repairs), review_table(reviewed)])) or "Nothing is finished yet."

    async def _run_row(self, contest: Contest, row: Json, tell: Callable[[str], None]) -> bool:
        """Return whether anything was left to do."""
        left = [(way, task) for way in self.methods for task in _tasks(way, row) if not self._entry(way, task).score]
        for method, task in left:
            # In reverse, so that a kill cannot leave a review without what was read from it.
            for name, score in reversed((await contest.run(method, task, row)).items()):
                self.results.add(self._entry(name, task).model_copy(update={"score": score}))
                cost = f"{score.usage.tokens:,} tokens, {score.seconds:.0f} s"
                tell(
                    f"{task.id} {name}: {'solved' if score.solved else 'failed'}, {score.ending}, {cost} {score.run_id}"
                )
        return bool(left)

    def _entry(self, method: str, task: Task) -> Entry:
        return self.results.get(f"{method}, {self.model.name}, {self.limit_s:g} s", digest(task.model_dump()))

    def _scores(self, method: str) -> dict[str, Score]:
        entries = (self._entry(method, task) for row in self.rows for task in _tasks(method, row))
        return {entry.score.task: entry.score for entry in entries if entry.score}


def _tasks(method: str, row: Json) -> Sequence[Task]:
    return [repair_task(row)] if method in REPAIRS else review_tasks(row)
