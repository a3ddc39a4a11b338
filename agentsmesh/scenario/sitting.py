"""One sitting of a run: from its start, or from where its journal ends, until it ends, waits or stops."""

import errno
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from agentsmesh.bus.local import LocalBus
from agentsmesh.core.budget import Ledger
from agentsmesh.core.errors import ConfigError, Stopped, Waiting
from agentsmesh.core.events import Event
from agentsmesh.core.link import RunLink, RunSpec
from agentsmesh.core.messages import CHECKS, Bus, role_address
from agentsmesh.core.result import INTERRUPTED, Result, Status
from agentsmesh.core.values import digest
from agentsmesh.journal.recorder import Recorder
from agentsmesh.journal.run import RunJournal
from agentsmesh.scenario.history import unfinished, usage_of, with_patch
from agentsmesh.scenario.host import Host
from agentsmesh.scenario.outcome import Outcome
from agentsmesh.scenario.versions import versions_of
from agentsmesh.team.crew import Crew
from agentsmesh.team.docket import Docket
from agentsmesh.team.manager import Manager
from agentsmesh.team.people import Reception
from agentsmesh.tools.registry import runs_commands

if TYPE_CHECKING:
    from agentsmesh.workspace.bench import Bench
    from agentsmesh.workspace.store import Store

Play = Callable[[Manager], Awaitable[Outcome]]
_CHECKS_AT_ONCE = 64
"""The bench limits the commands themselves. This only bounds the queue."""


class Sitting:
    """The caller owns the run. Endings are values: only a fault found before any model call, or a bug, is raised."""

    def __init__(self, host: Host, journal: RunJournal, spec: RunSpec, snapshots: "Store | None") -> None:
        self._host, self._journal, self._spec, self._snapshots = host, journal, spec, snapshots
        self._id = journal.run.id
        past = [event.data["usage"] for event in journal.events.values() if "usage" in event.data]
        known_usd = sum(usage["cost_usd"] or 0.0 for usage in past)
        self._ledger = Ledger(spec.settings, journal.clock, usage_of(journal.events.values()), known_usd)
        number = 1 + sum(event.kind == "run.started" for event in journal.events.values())
        self._place = Recorder(journal).at(f"sitting{number}")
        self._manager: Manager | None = None

    async def hold(self, play: Play) -> Result:
        self._journal.listeners.append(self._tell)
        try:
            result = await self._result(play)
        except BaseException as error:
            if not isinstance(error, ConfigError):
                reason = (
                    f"It failed with {type(error).__name__}: {error}" if isinstance(error, Exception) else INTERRUPTED
                )
                with anyio.CancelScope(shield=True):
                    await self._close(self._unfinished("stopped", reason))
            raise
        result = await self._close(result)
        return await with_patch(result, self._snapshots) if self._snapshots else result

    async def _result(self, play: Play) -> Result:
        scope = anyio.CancelScope()
        self._host.running.add(scope)
        try:
            with scope:
                self._journal.clock.cancel_at(scope, self._spec.settings.max_seconds)
                return await self._play(play)
            timed_out = self._ledger.seconds_left <= 0.01
            return self._unfinished("stopped", str(self._ledger.out_of_time()) if timed_out else INTERRUPTED)
        except Waiting as waiting:
            return self._unfinished("waiting", str(waiting))
        except (Stopped, ConfigError) as stop:
            if isinstance(stop, ConfigError) and not any(map(_is_worth_keeping, self._journal.events.values())):
                raise
            return self._unfinished("stopped", str(stop))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            return self._unfinished("stopped", "The disk is full. Free some space, then resume.")
        finally:
            self._host.running.discard(scope)

    async def _play(self, play: Play) -> Result:
        host, spec, journal = self._host, self._spec, self._journal
        limits = spec.settings.model_dump(include={"max_tokens", "max_usd", "max_seconds"})
        started = {"scenario": journal.run.scenario, "versions": versions_of(spec), "limits": limits}
        await self._place.note("run.started", started, spec.base)
        people, stream = Reception(journal, host.approver), host.on_text and partial(host.on_text, self._id)
        link = RunLink(self._id, spec, journal, self._ledger, people, host.memory(spec.settings), stream)
        bench = self._bench()
        try:
            if bench and not spec.settings.bus and any(map(runs_commands, spec.roles.values())):
                await bench.sandbox()  # so that a back end that does not work is found before any model call
            async with self._bus(link, bench) as bus:
                docket = Docket(spec, journal.events.values())
                manager = self._manager = Manager(link, bus, docket, host.redactor, bench, host.critics)
                outcome = await play(manager)
        finally:
            if bench:
                bench.close()
        await self._consolidate(manager)
        return Result(
            run_id=self._id,
            status="done",
            reason=outcome.reason,
            verdict=outcome.verdict,
            output=outcome.output,
            tests=outcome.tests,
            findings=docket.findings,
            rulings=docket.rulings,
            usage=usage_of(journal.events.values()),
            files=tuple(docket.files.values()),
            risks=docket.risks,
            seconds=journal.clock.elapsed_s,
            base=spec.base,
            snapshot=outcome.snapshot,
        )

    def _bench(self) -> "Bench | None":
        if self._snapshots is None:
            return None
        from agentsmesh.workspace.bench import Bench
        from agentsmesh.workspace.project import Project

        host, project = self._host, Project(Path(self._spec.repo), self._spec.folder)
        host.history.sweep()
        lender = project if project.root.is_dir() and not project.is_nowhere else None
        spec = self._spec
        return Bench(host.state, self._id, self._snapshots, lender, spec.settings, host.redactor, spec.base)

    @asynccontextmanager
    async def _bus(self, link: RunLink, bench: "Bench | None") -> AsyncIterator[Bus]:
        settings = self._spec.settings
        if settings.bus:
            from agentsmesh.cluster.owner import workers_bus

            async with workers_bus(settings.bus, link, self._journal, self._snapshots, self._host.redactor) as remote:
                yield remote
            return
        bus = LocalBus()
        crew = Crew(bus, self._host.models(settings), settings, self._host.redactor, bench)
        async with AsyncExitStack() as serving:
            for role in self._spec.roles:
                await serving.enter_async_context(
                    bus.serve(role_address(role), partial(crew.assign, link), settings.agents)
                )
            if bench:
                await serving.enter_async_context(bus.serve(CHECKS, partial(crew.check, link), _CHECKS_AT_ONCE))
            yield bus

    async def _consolidate(self, manager: Manager) -> None:
        """Give the roles that have a memory what the evidence bore out."""
        if self._journal.replaying:
            return
        for topic, (names, text) in manager.lessons.items():
            roles = [name for name in names if name in self._spec.roles and self._spec.roles[name].memory]
            for name in roles:
                await manager.link.memory.remember(self._spec.repo, name, self._host.redactor.text(text), topic)
            if roles:
                await manager.root.at("lesson").at(digest(topic)).note("memory", {"remembered": text, "roles": roles})

    def _unfinished(self, status: Status, reason: str) -> Result:
        result = unfinished(self._id, self._spec.base, self._journal.events.values(), status, reason)
        known = {"output": self._manager and self._manager.last_output, "seconds": self._journal.clock.elapsed_s}
        return result.model_copy(update=known)

    async def _close(self, result: Result) -> Result:
        reason = result.reason and self._host.redactor.text(result.reason)
        result = result.model_copy(update={"reason": reason, "is_review": self._spec.is_review})
        with suppress(Stopped):  # on a full disk the run looks killed, which is as good for a resume
            ending = {"status": result.status, "verdict": result.verdict, "reason": result.reason}
            await self._place.at("end").note("run.ended", ending, result.snapshot)
            self._journal.end(self._host.redactor.data(result.as_json()))
        return result

    def _tell(self, event: Event) -> None:
        for listener in self._host.listeners:
            try:
                listener(self._id, event)
            except Exception:  # whoever only watches must not end a run that is being paid for
                logging.getLogger("agentsmesh").exception("A listener failed on the event at %s.", event.key)


def _is_worth_keeping(event: Event) -> bool:
    """Whether it was paid for, answered, or done to the world. A script's own effects have names."""
    return event.kind in ("model", "tool", "answer") or (event.kind == "effect" and "name" in event.data)
