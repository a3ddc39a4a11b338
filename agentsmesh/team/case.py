"""Judges snapshots by the repository's tests and the Tester's."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from agentsmesh.checks.protect import TestChange, find_test_changes
from agentsmesh.core.concurrency import Once, gather
from agentsmesh.core.errors import ConfigError
from agentsmesh.core.evidence import EVERY_TEST, CheckResult, TestSummary
from agentsmesh.core.text import clip
from agentsmesh.team.blind import BlindTests
from agentsmesh.team.manager import Manager
from agentsmesh.team.standing import Standing, combined, matcher
from agentsmesh.team.tally import Tally
from agentsmesh.workspace.store import Edits

NO_COMMAND = "No test command was given or found. Name one with --test."
NO_EXEC = "None of the patch's code was run (--no-exec), so there are no test results and no proofs."
_SHORTEST_DEADLINE_S = 30
_SLOWER_THAN_BASE = 20
"""A run this many times as long as the base's is taken for an endless loop."""
_SLOW_SUITE_S = 20
_RUNS_FOR_A_VERDICT = 4
"""A suite that takes more than this share of the run's time leaves too little to judge by, or hangs on the base."""
_SHORTEST_SHARE_S = 60


class Case:
    """What one run knows about its tests. Checks are cached, so judging a snapshot again costs nothing."""

    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        self.command = None if manager.settings.no_exec else manager.spec.test_command
        self.baseline = Once(self._baseline)
        self.blind = BlindTests()
        self.out_of_scope: frozenset[str] = frozenset()
        share_s = max(_SHORTEST_SHARE_S, manager.settings.max_seconds / _RUNS_FOR_A_VERDICT)
        self._deadline_s = min(manager.settings.check_seconds, share_s)

    async def excuse(self, names: Sequence[str]) -> None:
        """Take the Planner's word that the goal is not about these tests, of those that fail on the base."""
        if baseline := await self.baseline():
            self.out_of_scope |= set(filter(matcher(names), baseline.failed))

    async def test_changes(self, snapshot: str) -> list[TestChange]:
        """Return what a snapshot does to the tests, and to the scripts of the test command and the further checks."""
        manager, baseline = self._manager, await self.baseline()
        commands = (manager.spec.test_command, *manager.settings.checks)
        known = frozenset(baseline.test_files if baseline else ())
        return await find_test_changes(manager.store, manager.base, snapshot, *commands, known=known)

    async def run(self, snapshot: str, repeat: int = 0, hide: tuple[str, ...] = ()) -> CheckResult:
        """Run the test command and the further checks."""
        assert self.command
        check = partial(self._manager.check, snapshot, repeat=repeat, hide=hide)
        others = [partial(check, command, tests=False) for command in self._manager.settings.checks]
        tests, *rest = await gather([partial(check, self.command, timeout_s=self._deadline_s), *others])
        return combined(tests, rest)

    async def judge(self, work: str) -> Standing:
        """Judge the work against the goal. Its changes to existing tests must have been allowed."""
        if await self.baseline() is None:
            unjudged = NO_EXEC if self._manager.settings.no_exec else NO_COMMAND
            return Standing(work, work != self._manager.base, unjudged=unjudged)
        standing, delivered = await self._judge(work, self.blind.files), self.blind.delivered
        if self.blind.files and EVERY_TEST in standing.failures and not (alone := await self._judge(work, {})).unmet:
            return self.blind.blamed(alone, standing)
        if delivered == self.blind.files:
            return standing
        if standing.passes:  # so the verdict is about the very patch that is delivered
            return await self._judge(work, delivered)
        return replace(standing, snapshot=await self._manager.store.edit(work, delivered))

    async def _judge(self, work: str, blind: Edits) -> Standing:
        store, base = self._manager.store, self._manager.base
        changes = await self.test_changes(work)
        added = [change for change in changes if change.kind in ("added", "extended")]
        reference = await store.edit(base, {change.path: change.alone for change in changes if change not in added})
        gated = await store.edit(work, blind)
        before, now = await gather([partial(self.run, reference), partial(self.run, gated)])
        tally = Tally.of(before, now, excused=self.out_of_scope | self.blind.overruled)
        await self._doubt_base(tally, reference, before)
        if tally.broken or (not tally.failing and work != base and (tally.fixed or added or blind)):
            tally.doubt(before, now, await self._again(gated, now))
            await self._doubt_base(tally, reference, before)
        if tally.broken or tally.failing or work == base:
            return self._standing(gated, work != base, now, tally)
        with_new_tests = await store.edit(reference, {**{change.path: change.alone for change in added}, **blind})
        await self._confirm_fixed(tally, now, dict.fromkeys((reference, with_new_tests)))
        if added or blind:
            now = await self._try_own_tests(tally, work, added, before, now)
        return self._standing(gated, True, now, tally)

    async def compare(self, start: str, work: str) -> Standing:
        """Judge one task of several, which only has to break nothing."""
        if await self.baseline() is None or start == work:
            return Standing(work, changed=True)
        before, now = await gather([partial(self.run, start), partial(self.run, work)])
        tally = Tally(broken=Tally.of(before, now).broken)
        if tally.broken:
            tally.doubt(before, now, await self._again(work, now))
        return self._standing(work, True, now, replace(tally, failing=set()))

    async def still_fails(self, work: str, last: Standing) -> Standing | None:
        """With a slow suite, try first the tests that failed last. If all of them still do, the rest can wait."""
        baseline = await self.baseline()
        is_slow = baseline and baseline.runner and baseline.seconds > _SLOW_SUITE_S and not baseline.timed_out
        if not (is_slow and self.command and last.changed and last.unmet):
            return None
        gated = await self._manager.store.edit(work, self.blind.files)
        now = await self._manager.check(gated, self.command, only=last.unmet, timeout_s=self._deadline_s)
        if not now.failed.issuperset(last.unmet):
            return None
        return replace(last, snapshot=gated, failures={name: now.failures.get(name, "") for name in last.unmet})

    async def as_seen_by(self, role: str, standing: Standing) -> Standing:
        """Take the failures' text from a checkout without a role's denied files, which a failure could quote."""
        seen = await self._run_for(role, standing.snapshot) if standing.failures else None
        return (
            replace(standing, failures={n: seen.failures.get(n, "") for n in standing.failures}) if seen else standing
        )

    async def baseline_for(self, role: str) -> CheckResult | None:
        """Return the baseline with only such text as a role may see."""
        baseline = await self.baseline()
        seen = await self._run_for(role, self._manager.base) if baseline and baseline.failed else None
        return baseline.model_copy(update={"failures": seen.failures}) if baseline and seen else baseline

    async def _run_for(self, role: str, snapshot: str) -> CheckResult | None:
        """Run the checks without a role's denied files. Return None if it has none in this snapshot."""
        deny, store = self._manager.role(role).permissions.deny, self._manager.store
        hides_more = bool(deny) and await store.view(snapshot, deny) != await store.view(snapshot, ())
        return await self.run(snapshot, hide=deny) if hides_more else None

    async def _baseline(self) -> CheckResult | None:
        if self.command is None:
            return None
        manager = self._manager
        checks = [partial(manager.check, manager.base, command, tests=False) for command in manager.settings.checks]
        tests, *others = await gather(
            [partial(manager.check, manager.base, self.command, timeout_s=self._deadline_s), *checks]
        )
        for result in (tests, *others):
            if not result.started:
                said = clip(result.output.strip(), 3000)
                advice = "Install it, or give another with --test, or as `test` in a suite's task."
                raise ConfigError(f"`{result.command}` cannot start. {advice}\n{said}")
        manager.litter = tests.litter
        if tests.runner and tests.tests and "unloaded" not in tests.tests.values():
            deadline_s = max(_SHORTEST_DEADLINE_S, _SLOWER_THAN_BASE * tests.seconds)
            self._deadline_s = min(deadline_s, self._deadline_s)
        return combined(tests, others)

    async def _again(self, snapshot: str, first: CheckResult) -> CheckResult:
        return first if first.timed_out else await self.run(snapshot, repeat=1)

    async def _doubt_base(self, tally: Tally, reference: str, before: CheckResult) -> None:
        """A patch that fixes some tests and leaves others as they were may only have met a flaky one."""
        if tally.fixed and tally.failing & before.failed:
            tally.doubt_base(before, await self._again(reference, before))

    async def _confirm_fixed(self, tally: Tally, now: CheckResult, bases: Iterable[str]) -> None:
        """A test is fixed if it passes now, and fails twice on the base's code."""
        tally.fixed = set()
        for snapshot in bases:
            first = await self.run(snapshot)
            if found := set(filter(first.fails, now.passed)) - tally.fixed - tally.flaky - self.blind.overruled:
                tally.fixed |= set(filter((await self._again(snapshot, first)).fails, found))
                tally.flaky |= found - tally.fixed

    async def _try_own_tests(
        self, tally: Tally, work: str, added: Sequence[TestChange], before: CheckResult, now: CheckResult
    ) -> CheckResult:
        """Run the base's own test files too: a new test file can make others pass, by patching what they call."""
        if any(change.kind == "added" and change.path in now.command for change in added) and not before.passed:
            return now  # the command names a test file that only the patch has
        own = await self.run(await self._manager.store.edit(work, {change.path: change.without for change in added}))
        without = Tally.of(before, own, excused=self.out_of_scope)
        tally.broken, tally.failing = without.broken - tally.flaky, without.failing - tally.flaky
        return now.model_copy(update={"failures": {**now.failures, **own.failures}})

    def _standing(self, snapshot: str, changed: bool, now: CheckResult, tally: Tally) -> Standing:
        broken, failing = tuple(sorted(tally.broken)), tuple(sorted(tally.failing))
        checks = set(map(self._manager.redactor.text, self._manager.settings.checks))
        counted = [outcome for name, outcome in now.tests.items() if name not in checks]
        summary = TestSummary(
            command=now.command,
            ran=sum(outcome in ("passed", "failed") for outcome in counted),
            fixed=tuple(sorted(tally.fixed - tally.flaky - tally.failing - checks)),
            broken=broken,
            failing=failing,
            out_of_scope=tuple(sorted(self.out_of_scope)),
            flaky=tuple(sorted(tally.flaky)),
        )
        unmet, did = (*broken, *failing), "passed" if summary.ran else "ran"
        causes = [name for name in now.failed if now.tests[name] == "unloaded" and name not in self.out_of_scope]
        failures = {name: now.failures.get(name) or _why_not(name, now) for name in (*sorted(causes), *unmet) if unmet}
        return Standing(
            snapshot,
            changed,
            summary,
            blind=tuple(name for name in failing if self.blind.owns(name, now)),
            failures=failures,
            files=tuple(dict.fromkeys(now.files[name] for name in failures if name in now.files)),
            unjudged=None if "passed" in counted else f"`{now.command}` {did} no test, so it judged nothing.",
        )


def _why_not(test: str, result: CheckResult) -> str:
    outcome = result.tests.get(test)
    return "It was skipped." if outcome == "skipped" else "" if outcome else "It did not run."
