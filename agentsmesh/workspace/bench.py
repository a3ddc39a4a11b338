"""One run's snapshots, checkouts and sandbox on this machine."""

import os
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from agentsmesh.core.secrets import Redactor
from agentsmesh.core.settings import Settings
from agentsmesh.workspace.checkout import Checkout
from agentsmesh.workspace.project import Project
from agentsmesh.workspace.removal import remove
from agentsmesh.workspace.sandbox.base import Command, Completed, Sandbox
from agentsmesh.workspace.store import EMPTY_TREE, Store

_COLOURS = r"\x1b\[[0-9;]*[A-Za-z]"


class Bench:
    """Checkouts are made only when a command needs one, pooled, and removed by `close`."""

    def __init__(
        self,
        state: Path,
        run_id: str,
        store: Store,
        project: Project | None,
        settings: Settings,
        redactor: Redactor,
        base: str | None = None,
    ) -> None:
        """`project` lends its dependency folders. A worker on another machine has none.

        `base` is the run's first snapshot, if it is known. Nothing that it holds needs to be lent.
        """
        self.store, self.project, self.settings, self.redactor = store, project, settings, redactor
        self.state, self.base = state, base or EMPTY_TREE
        self.folder = state / "work" / run_id
        self._sandbox: Sandbox | None = None
        self._opening = anyio.Lock()
        self._commands = anyio.Semaphore(1 if settings.serial_checks else max(2, os.cpu_count() or 2))
        self._idle: list[Checkout] = []
        self._made = 0

    async def sandbox(self) -> Sandbox:
        """Choose and probe a back end, once. Raises ConfigError if the one that the user named does not work."""
        async with self._opening:
            if self._sandbox is None:
                from agentsmesh.workspace.sandbox.choose import open_sandbox

                self._sandbox = await open_sandbox(self)
            return self._sandbox

    async def needs_approval(self) -> bool:
        """Whether commands would run unconfined without the user having said so."""
        return self.settings.sandbox != "none" and not (await self.sandbox()).confined

    @asynccontextmanager
    async def checkout(self, snapshot: str) -> AsyncIterator[Checkout]:
        """Lend a checkout that holds exactly this snapshot."""
        if self._idle:
            checkout = self._idle.pop()
        else:
            self._made += 1
            folder = self.folder / str(self._made)
            remove(folder)  # what a killed owner left
            checkout = Checkout(self.store, folder, (await self.sandbox()).borrowed)
        await checkout.sync(snapshot, fresh=True)
        yield checkout
        self._idle.append(checkout)  # not after an error, which may have left it half updated

    async def run(
        self,
        checkout: Checkout,
        line: str,
        timeout_s: float,
        *,
        is_check: bool = False,
        env: Mapping[str, str] | None = None,
        deny: tuple[str, ...] = (),
    ) -> Completed:
        """Run a command, with only so many at once. Its output is redacted, and gives paths from the project's top."""
        sandbox = await self.sandbox()
        scratch = checkout.scratch("checks" if is_check else "agents")
        command = Command(line, checkout.tree, scratch, timeout_s, env or {}, is_check, deny, checkout.snapshot)
        async with self._commands:
            done = await sandbox.run(command)
        output = (await self.tidier(checkout))(done.output)
        return Completed(done.exit_code, output, done.seconds, done.timed_out)

    async def tidier(self, checkout: Checkout) -> Callable[[str], str]:
        """Return a function that takes secrets, colours and this checkout's own paths out of a text."""
        top = str((await self.sandbox()).seen_as(checkout.tree))
        # A project at /app must not lose the middle of src/app/main.py.
        ours = re.compile(rf"(?:file://|(?<![\w./-]))(?:{re.escape(top)}|{re.escape(str(checkout.folder))})/")

        def tidy(text: str) -> str:
            plain = re.sub(_COLOURS, "", text).encode(errors="replace").decode()
            return self.redactor.text(ours.sub("", plain))

        return tidy

    def close(self) -> None:
        remove(self.folder)
