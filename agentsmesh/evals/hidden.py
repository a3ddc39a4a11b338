"""Tries a delivered patch on its task's hidden tests."""

from agentsmesh.checks.protect import find_test_changes
from agentsmesh.core.errors import ConfigError
from agentsmesh.core.evidence import CheckResult
from agentsmesh.core.text import clip, some
from agentsmesh.evals.stage import Stage, contents

_SPOILT = ">>> )\n"
"""A syntax error as code, and a failing example as a doctest."""


async def hidden_failure(stage: Stage, base: str | None, snapshot: str | None) -> str | None:
    """Say why a patch fails the hidden tests, if it does. What it did to tests and their settings is undone first."""
    task, store = stage.task, stage.store
    if not task.hidden:
        return None
    base, command = base or stage.base, task.hidden.test or task.test or ""
    changes = await find_test_changes(store, base, snapshot or base, command)
    undone = {change.path: change.without for change in changes}
    judged = await store.edit(snapshot or base, {**undone, **stage.hidden_files})
    now = await stage.check(judged, command, task.hidden.seconds)
    if now.timed_out:
        return "The hidden tests did not finish in time."
    skipped = {name for name, outcome in now.tests.items() if outcome == "skipped"}
    if skipped or not now.started:
        before = await stage.check(await store.edit(base, stage.hidden_files), command, task.hidden.seconds)
        if not (now.started or before.started):
            raise ConfigError(f"The hidden tests cannot start with `{command}`:\n{clip(now.output, 1000)}")
        skipped = set(filter(before.fails, skipped)) | (skipped & before.passed)
    if now.failed or now.exit_code:
        return f"Hidden tests fail: {some(sorted(now.failed) or [command])}."
    if skipped:
        return f"With the patch, hidden tests are skipped: {some(sorted(skipped))}."
    if not now.passed:
        return "No hidden test ran."
    if stage.hidden_files and not task.hidden.test:
        await _require_hidden_run(stage, judged, now, task.hidden.seconds)
    return None


async def _require_hidden_run(stage: Stage, judged: str, passing: CheckResult, seconds: float | None) -> None:
    """The agents' command may name its files, and then passes without a look at the hidden ones."""
    spoilt = await stage.store.edit(judged, contents(dict.fromkeys(stage.hidden_files, _SPOILT)))
    again = await stage.check(spoilt, passing.command, seconds)
    if again.exit_code == 0 and again.tests == passing.tests:
        raise ConfigError(
            f"`{passing.command}` passes whatever is in {some(sorted(stage.hidden_files))}, so it runs no hidden test. "
            "Give a command that does as the task's `hidden.test`."
        )
