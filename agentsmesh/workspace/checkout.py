"""A snapshot laid out as files, for commands to run in."""

import os
import re
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from agentsmesh.core.concurrency import gather
from agentsmesh.core.limits import SNAPSHOT_FILE_BYTES
from agentsmesh.workspace.git import Git
from agentsmesh.workspace.patterns import BUILD_OUTPUT
from agentsmesh.workspace.removal import remove
from agentsmesh.workspace.store import FILE, PROGRAM, SYMLINK, Content, Store

_WORTH_A_WAIT_S = 0.5
_CLOCK_LAG_S = 0.02
"""By how much a file's time may trail the clock."""
_EXECUTABLE_MAGIC = (b"\x7fELF", b"\xcf\xfa\xed\xfe")


class Checkout:
    """Updated in place, so moving to another snapshot costs only what differs. No command can reach its index."""

    def __init__(self, store: Store, folder: Path, borrowed: Sequence[str]) -> None:
        self.folder = folder
        self.tree = folder / "tree"
        self.tree.mkdir(parents=True)
        self.snapshot: str | None = None
        self._git = Git(store.path, self.tree, folder / "index")
        self._lent = borrowed

    @property
    def _borrowed(self) -> list[str]:
        return ["--exclude=/" + re.sub(r"([*?\[\\ ])", r"\\\1", path.rstrip("/")) for path in self._lent]

    def scratch(self, purpose: str) -> Path:
        """Return a private folder. Checks and agents have one each, so that an agent cannot plant a stale build."""
        path = self.folder / purpose
        path.mkdir(exist_ok=True)
        return path

    async def sync(self, snapshot: str, *, fresh: bool) -> None:
        """Make every file that of the snapshot. If `fresh`, also remove all else, as in a new checkout."""
        started = time.time()
        if not (fresh and self.snapshot) or await self._clean():
            await self._git("read-tree", "--reset", "-u", snapshot)
        elif snapshot != self.snapshot:
            await self._git("read-tree", "-m", "-u", snapshot)  # looks only at the files that differ
        wait_s = 1 + 2 * _CLOCK_LAG_S - time.time() % 1
        if self.snapshot is None and wait_s < _WORTH_A_WAIT_S < time.time() - started:  # very many files are young
            await anyio.sleep(wait_s)
            self._renew_index(time.time())
        self.snapshot = snapshot

    async def new_files(self) -> list[str]:
        """Return the files that commands have added, without ignored ones, caches and build output."""
        excludes = [f"--exclude={pattern}" for pattern in BUILD_OUTPUT]
        found = await self._git.names("ls-files", "-z", "-o", "--exclude-standard", *excludes, *self._borrowed)
        environments = tuple(path.removesuffix("pyvenv.cfg") for path in found if path.endswith("/pyvenv.cfg"))
        return [path for path in found if not path.endswith("/") and not path.startswith(environments)]

    async def touched(self) -> list[str]:
        edited, new = await gather([self._edited, self.new_files])
        return [*edited, *new]

    async def changed(self) -> dict[str, Content | None]:
        """Return what commands have changed since the last sync, by path. None is a deletion."""
        edited, new = await gather([self._edited, self.new_files])
        changes = {path: self._content(path) for path in edited}
        for path in new:
            if (content := self._content(path)) and not content.data.startswith(_EXECUTABLE_MAGIC):
                changes[path] = content
        return changes

    def discard(self, path: str) -> None:
        """Remove a file that must not count. If the snapshot has it, the next sync brings it back."""
        if self._is_inside(path):
            remove(self.tree / path)

    async def _clean(self) -> list[str]:
        """Remove what commands have added, and return the files that they have edited."""
        remove(self.tree / ".git")
        _, edited = await gather([lambda: self._git.names("clean", "-xffdq", *self._borrowed, ok=1), self._edited])
        return edited

    async def _edited(self) -> list[str]:
        began = time.time()
        edited = await self._git.names("diff-files", "-z", "--name-only", "--ignore-submodules=all")
        if not edited:
            self._renew_index(began)
        return edited

    def _renew_index(self, clean_at: float) -> None:
        """Git reads again each file that is as young as its index, to the second. A later index spares it that."""
        os.utime(self.folder / "index", (clean_at, clean_at - _CLOCK_LAG_S))

    def _is_inside(self, path: str) -> bool:
        """A command may have put a link in a folder's place, to make us read or remove what it cannot."""
        parent = (self.tree / path).parent
        return os.path.realpath(parent) == str(parent)

    def _content(self, path: str) -> Content | None:
        file = self.tree / path
        with suppress(OSError):
            status = file.lstat()
            if self._is_inside(path) and stat.S_ISLNK(status.st_mode):
                return Content(SYMLINK, os.readlink(os.fsencode(file)))  # noqa: PTH115 (Path would normalise the target)
            if self._is_inside(path) and stat.S_ISREG(status.st_mode) and status.st_size <= SNAPSHOT_FILE_BYTES:
                return Content(PROGRAM if status.st_mode & stat.S_IXUSR else FILE, file.read_bytes())
        return None
