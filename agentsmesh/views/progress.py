"""Shows a run's progress on standard error: live on a terminal, and as plain lines anywhere else."""

import os
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, closing, contextmanager
from typing import Protocol, TextIO

import anyio

from agentsmesh.core.approvals import Answer, Request
from agentsmesh.core.concurrency import ungrouped
from agentsmesh.core.events import Event
from agentsmesh.core.secrets import Redactor
from agentsmesh.core.settings import state_folder
from agentsmesh.core.text import count, headline, some
from agentsmesh.journal.store import RunStore
from agentsmesh.views import keyboard
from agentsmesh.views.lines import BOLD, DIM, Line, can_draw, line
from agentsmesh.views.narration import narrate, stamp
from agentsmesh.views.present import Present

SILENCE_S = 15
"""After this long with no line, a plain one says what is still going on."""


class Screen(Protocol):
    tick_s: float

    def wants(self, event: Event) -> bool:
        """Whether an event should get a line."""

    def add(self, lines: Sequence[Line]) -> None:
        """Lines that are added while the screen is not shown are kept until it is."""

    def tick(self) -> None: ...

    def shown(self) -> AbstractContextManager[None]: ...


class PlainScreen:
    tick_s = 1.0

    def __init__(self, present: Present, stream: TextIO) -> None:
        self._present, self._stream = present, stream
        self._waiting: list[Line] = []
        self._shown = False
        self._spoke = time.monotonic()

    def wants(self, event: Event) -> bool:
        return True

    def add(self, lines: Sequence[Line]) -> None:
        self._waiting += lines
        if self._shown:
            print("".join(f"{one}\n" for one in self._waiting), end="", file=self._stream, flush=True)
            self._waiting, self._spoke = [], time.monotonic()

    def tick(self) -> None:
        if self._shown and time.monotonic() - self._spoke >= SILENCE_S:
            present = self._present
            going = Counter(f"{agent.role} ({present.doing(agent)})" for agent in present.agents)
            going.update(f"check ({headline(check.command)})" for check in present.checks)
            who = some([what if times == 1 else f"{times} x {what}" for what, times in going.items()], 3)
            tokens = count(present.story.usage.tokens, "token")
            self.add([line(f"still going, {tokens} so far", who and f": {who}", lead=stamp(present.clock))])

    @contextmanager
    def shown(self) -> Iterator[None]:
        self._shown = True
        self.add(())
        try:
            yield
        finally:
            self._shown = False


class Progress:
    """A team's `on_event`, `on_text` and Approver."""

    def __init__(self, present: Present, screen: Screen, stream: TextIO, showing: ExitStack) -> None:
        self._present, self._screen, self._stream, self._showing = present, screen, stream, showing
        self._asking = anyio.Lock()

    def on_event(self, run_id: str, event: Event) -> None:
        present = self._present
        resumes = event.kind == "run.started" and event.key != "sitting1"
        if resumes and not present.story.events:
            self.pass_over(run_id, _journal(run_id))
        present.add(run_id, event)
        if event.kind == "run.started":
            what = f" {'resumes' if resumes else 'starts'} as run {run_id}"
            self._screen.add([line((event.data["scenario"], BOLD), (what, DIM), lead=stamp(event.clock))])
        elif self._screen.wants(event) and (told := narrate(event, present.story)):
            self._screen.add([told])

    def on_text(self, run_id: str, key: str, role: str, text: str) -> None:
        self._present.add_text(key, text)

    def pass_over(self, run_id: str, events: Sequence[Event]) -> None:
        """Take in events that are no news."""
        for event in events:
            self._present.add(run_id, event)

    async def decide(self, request: Request) -> Answer | None:
        """Requests are put one at a time. Lines wait meanwhile, so that nothing moves what is being read."""
        if not (keyboard.in_foreground(sys.stdin) and self._stream.isatty()):
            return None
        async with self._asking:
            self._showing.close()
            try:
                return await keyboard.ask(request, self._stream)
            finally:
                self._showing.enter_context(self._screen.shown())


@asynccontextmanager
async def progress_view() -> AsyncIterator[Progress]:
    redactor, stream = Redactor.of_environment(os.environ), sys.stderr
    redactor.learn([os.environ.get("AGENTSMESH_API_KEY", "")])
    present = Present(redactor)
    screen = _screen_for(present, stream)
    with ExitStack() as showing, ungrouped():
        showing.enter_context(screen.shown())
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_keep_time, screen)
            yield Progress(present, screen, stream, showing)
            tasks.cancel_scope.cancel()


def _screen_for(present: Present, stream: TextIO) -> Screen:
    if can_draw(stream) and keyboard.in_foreground(stream):
        from agentsmesh.views.live import LiveScreen

        return LiveScreen(present, stream)
    return PlainScreen(present, stream)


async def _keep_time(screen: Screen) -> None:
    while True:
        await anyio.sleep(screen.tick_s)
        screen.tick()


def _journal(run_id: str) -> list[Event]:
    with closing(RunStore(state_folder())) as store:
        return store.events(store.find(run_id))
