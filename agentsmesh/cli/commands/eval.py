"""`agentsmesh eval`"""

import json
import os
import re
import signal
import sys
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import click

from agentsmesh.cli import options
from agentsmesh.cli.eval_text import print_comparison, print_progress, print_report
from agentsmesh.cli.history import open_history
from agentsmesh.config.source import read_bytes, text_of
from agentsmesh.core.concurrency import ungrouped
from agentsmesh.core.errors import ConfigError, Stopped, nearest
from agentsmesh.core.result import INTERRUPTED
from agentsmesh.core.secrets import Redactor
from agentsmesh.core.shipped import shipped
from agentsmesh.core.values import Json, digest
from agentsmesh.evals.cases import add_case
from agentsmesh.evals.results import Plan, Results
from agentsmesh.evals.running import Evaluation, plan_of
from agentsmesh.evals.suite import Task, built_in_suites, find_suite, load_suite
from agentsmesh.evals.summary import by_prompt, compare, summarise
from agentsmesh.scenario.api import Team
from agentsmesh.views.text import plain

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class _RunByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_named = not args or args[0] in (*self.commands, *ctx.help_option_names)
        return super().parse_args(ctx, args if is_named else ["run", *args])


@click.group("eval", cls=_RunByDefault)
def command() -> None:
    """Measure a team on a suite of tasks. `agentsmesh eval SUITE` is short for `agentsmesh eval run SUITE`."""


@command.command("run")
@click.argument("suite")
@click.option("--scenario", default="solve", show_default=True, help="For the tasks that name none.")
@click.option("--task", "only", multiple=True, metavar="ID", help="Run only this task.")
@click.option("--jobs", "-j", type=click.IntRange(min=1), default=1, show_default=True, help="Tasks at once.")
@click.option("--results", type=click.Path(dir_okay=False, path_type=Path), help="The default is in the state folder.")
@click.option("--fresh", is_flag=True, help="Run finished tasks again.")
@options.options(options.EFFORT, options.PANEL, options.STARTING)
def run_suite(suite: str, only: Sequence[str], **values: Any) -> None:
    """Run the unfinished tasks of SUITE, a .yaml file or `basics`, and report on all. Limits are for each task."""
    path = find_suite(suite)
    tasks = {task.id: task for task in load_suite(path).tasks}
    if unknown := next((name for name in only if name not in tasks), None):
        raise ConfigError(f"{path} has no task {unknown!r}. {nearest(unknown, tasks)}")
    chosen = [task for task in tasks.values() if task.id in (only or tasks)]
    own = {key: values.pop(key) for key in ("scenario", "jobs", "results", "fresh", "dry_run", "as_json")}
    sys.exit(anyio.run(_evaluate, path, chosen, own, options.given(values)))


async def _evaluate(suite: Path, tasks: Sequence[Task], own: Json, keys: Json) -> int:
    async with Team(**keys) as team:
        plan = await plan_of(team, tasks, own["scenario"])
        name = f"{suite.stem}-{digest([str(suite.resolve()), plan.configuration])[:8]}.jsonl"
        results = Results(own["results"] or team.history.state / "evals" / name)
        # Under Landlock, hiding a file in site-packages would keep Python from listing that folder.
        private = [] if suite.parent == shipped("evals") else [suite]
        evaluation, status = Evaluation(team, plan, results, own["scenario"], private), 0
        if own["dry_run"]:
            await evaluation.check(tasks)
            click.echo("The suite has no fault that shows without running it.", err=True)
        else:
            run = partial(evaluation.run, tasks, own["jobs"], print_progress, own["fresh"])
            status = await _until_signal(run, ", without --fresh," if own["fresh"] else "")
    _report(results, plan, own["as_json"])
    return status


async def _until_signal(run: Callable[[], Awaitable[None]], how: str) -> int:
    """Return the exit status."""
    status, reason = 130, INTERRUPTED

    async def await_signal(task_status: Any) -> None:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            task_status.started()
            async for _ in signals:
                tasks.cancel_scope.cancel()

    with ungrouped():
        async with anyio.create_task_group() as tasks:
            await tasks.start(await_signal)
            try:
                await run()
                status = 0
            except Stopped as stop:
                status, reason = 4, str(stop)
            tasks.cancel_scope.cancel()
    if status:
        click.echo(plain(f"{reason} Run the same command again{how} to go on."), err=True)
    return status


def _report(results: Results, plan: Plan, as_json: bool) -> None:
    scores = results.scores(plan)
    if not as_json:
        print_report(scores.values(), len(plan.versions))
        return click.echo(plain(f"Results: {results.path}"))
    report = {
        "results": str(results.path),
        "configuration": plan.configuration,
        "unfinished": [task for task in plan.versions if task not in scores],
        "summary": summarise(scores.values()).model_dump(),
        "by_prompt": {name: summary.model_dump() for name, summary in by_prompt(scores.values()).items()},
        "tasks": [{**score.model_dump(), "solved": score.solved} for score in scores.values()],
    }
    return click.echo(json.dumps(report))


@command.command("compare")
@click.argument("before", metavar="A", type=_FILE)
@click.argument("after", metavar="B", type=_FILE)
@options.options(options.JSON)
def compare_results(before: Path, after: Path, as_json: bool) -> None:
    """Compare two results files task by task. Exits with 1 if B is worse than A on any."""
    old, new = (Results(path).latest() for path in (before, after))
    if not old.keys() & new.keys():
        raise ConfigError(f"{before} and {after} have no finished task in common. Run the same suite for both.")
    comparison = compare(old, new)
    left_out = sorted({(old | new)[version].task for version in old.keys() ^ new.keys()})
    if as_json:
        click.echo(json.dumps({**comparison.model_dump(), "left_out": left_out}))
    else:
        print_comparison(comparison, left_out)
    sys.exit(1 if comparison.regressed else 0)


@command.command("add")
@click.argument("run")
@click.argument("suite", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--id", "task_id", metavar="ID", help="The default is made of the run's.")
@click.option("--hidden", multiple=True, type=_FILE, help="A test file in the run's repository that shows the failure.")
@click.option("--hidden-test", metavar="COMMAND", help="What runs those files. The default is the run's test command.")
@click.option("--verdict", multiple=True, help="The right ending. The default is any that exits with 0.")
@click.option("--output", multiple=True, metavar="TEXT", help="Text that the right answer holds.")
@click.option("--defect", multiple=True, metavar="PATH[:LINE]", help="For a review. With none, the patch is clean.")
def add(
    run: str,
    suite: Path,
    task_id: str | None,
    hidden: Sequence[Path],
    hidden_test: str | None,
    defect: Sequence[str],
    **expect: Any,
) -> None:
    """Make RUN a task of SUITE, which is created if need be."""
    if str(suite) in built_in_suites() and not suite.exists():
        raise ConfigError(f"{suite} is a built-in suite. Name a file of your own, such as cases.yaml.")
    with open_history() as history:
        row = history.store.find(run)
        files = {os.path.relpath(path.resolve(), row.repo): text_of(path, read_bytes(path)) for path in hidden}
        expected = options.given({**expect, "findings": tuple(map(_defect, defect))})
        judge = options.given({"files": files, "test": hidden_test})
        given = options.given({"id": task_id, "hidden": judge, "expect": expected})
        task = anyio.run(add_case, history, row, suite, given, Redactor.of_environment(os.environ))
    click.echo(plain(f"Added the task {task.id} to {suite}."))
    if task.patch and not task.expect.findings:
        click.echo("Its patch counts as clean. If it is not, list its defects under `expect.findings`.")
    elif not (task.patch or task.role or task.scenario or row.scenario == "solve"):
        click.echo(plain(f"To run it, give the file of the scenario {row.scenario!r} with --scenario."))


def _defect(text: str) -> Json:
    place = re.fullmatch(r"(.+):(\d+)(?:-(\d+))?", text)
    return {"path": place[1], "lines": [int(place[2]), int(place[3] or place[2])]} if place else {"path": text}
