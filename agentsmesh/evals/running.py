"""Runs a suite's unfinished tasks, several at once."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from agentsmesh.config.scenarios import load_scenario
from agentsmesh.core.concurrency import gather
from agentsmesh.core.errors import ConfigError, Stopped
from agentsmesh.core.result import Result
from agentsmesh.core.values import digest
from agentsmesh.evals.results import Entry, Plan, Results
from agentsmesh.evals.scoring import Score, is_final, score, went_unanswered
from agentsmesh.evals.stage import Stage
from agentsmesh.evals.suite import Task
from agentsmesh.evals.versions import configuration_of, version_of
from agentsmesh.journal.ownership import own
from agentsmesh.scenario.api import Team
from agentsmesh.scenario.launch import script_path


async def plan_of(team: Team, tasks: Sequence[Task], scenario: str = "solve") -> Plan:
    versions = {task.id: await version_of(task) for task in tasks}
    return Plan(configuration=configuration_of(team.desk, scenario), versions=versions)


class Evaluation:
    """It may be cancelled or killed at any time: the next one with the same results goes on from there."""

    def __init__(
        self, team: Team, plan: Plan, results: Results, scenario: str = "solve", private: Collection[Path] = ()
    ) -> None:
        """`private` files are kept from the agents, as the results are."""
        self._team, self._plan, self._results, self._scenario = team, plan, results, scenario
        self._private = (*private, results.path)
        self._is_halted = False

    async def check(self, tasks: Sequence[Task]) -> None:
        """Raises ConfigError for what is wrong with a task, as far as that shows with no model and no command."""
        desk = self._team.desk
        for task in tasks:
            with _naming(task), closing(Stage(self._team, task, self._private)) as stage:
                scenario = task.scenario or self._scenario
                if task.role:
                    desk.book.get(task.role)
                elif not (task.patch or script_path(scenario)):
                    load_scenario(scenario, desk.config, desk.new_book())
                await stage.set_up()

    async def run(
        self, tasks: Sequence[Task], jobs: int = 1, on_score: Callable[[Score], None] | None = None, fresh: bool = False
    ) -> None:
        """Raises Stopped, once the tasks under way have ended, if one met an outage. That task is not scored."""
        plan, results = self._plan, self._results
        with ExitStack() as held:
            try:
                held.enter_context(own(self._team.history.state, digest(str(results.path.resolve())), patience_s=0))
            except ConfigError:
                raise ConfigError(f"Another eval is writing {results.path}. Wait, or give other --results.") from None
            for version in plan.versions.values() if fresh else ():
                results.add(Entry(configuration=plan.configuration, version=version))
            results.add(plan)
            finished = results.scores(plan)
            left = iter([task for task in tasks if task.id not in finished])
            await gather([partial(self._work, left, on_score)] * min(jobs, len(tasks)))

    async def _work(self, left: Iterator[Task], on_score: Callable[[Score], None] | None) -> None:
        while not self._is_halted and (task := next(left, None)):
            with _naming(task):
                scored = await self._attempt(task)
            if on_score:
                on_score(scored)

    async def _attempt(self, task: Task) -> Score:
        entry = self._results.get(self._plan.configuration, self._plan.versions[task.id])
        store = self._team.history.store
        with closing(Stage(self._team, task, self._private, entry.stage)) as stage:
            await stage.set_up()
            result = await self._result(stage, entry)
            events = store.events(store.find(result.run_id))
            if not is_final(result, events):
                self._is_halted = True
                if went_unanswered(result, events):  # it has no time left to resume in, and nothing to lose
                    self._results.add(entry.model_copy(update={"stage": None}))
                raise Stopped(f"The task {task.id} stopped. {result.reason}")
            scored = await score(stage, result, events)
        self._results.add(entry.model_copy(update={"stage": None, "score": scored}))
        return scored

    async def _result(self, stage: Stage, entry: Entry) -> Result:
        if entry.stage is None:
            self._results.add(entry.model_copy(update={"stage": stage.name}))
        elif begun := next((row for row in self._team.history.store.runs() if row.repo == str(stage.folder)), None):
            return await stage.team.resume(begun.id)
        return await stage.play(self._scenario)


@contextmanager
def _naming(task: Task) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"The task {task.id} cannot be run. {error}") from error
