"""Reads the user's project, and never writes to it."""

import os
import stat
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from agentsmesh.core.errors import ConfigError
from agentsmesh.core.limits import SNAPSHOT_FILE_BYTES, SNAPSHOT_FILES
from agentsmesh.workspace.git import Git, GitError
from agentsmesh.workspace.intake import take_in
from agentsmesh.workspace.patterns import CACHES, is_denied, patterns
from agentsmesh.workspace.store import EMPTY_TREE, SUBMODULE, Entry, Store


@dataclass(frozen=True, slots=True)
class Project:
    root: Path
    """The top of the git repository, or the plain folder."""
    folder: str = ""
    """Where the user started, below `root`."""

    @classmethod
    def find(cls, start: Path) -> "Project":
        start = start.expanduser().resolve()
        if not start.is_dir():
            raise ConfigError(f"{start} is not a folder.")
        # A home folder kept in git is no project that the folders below it belong to.
        above = (top for top in start.parents if top != Path.home())
        root = next((top for top in (start, *above) if (top / ".git").exists()), start)
        folder = start.relative_to(root).as_posix()
        if root == start or Git(root / ".git", root).succeeds("check-ignore", "--quiet", "--", f"./{folder}"):
            return cls(start)  # a folder that its repository ignores is a project of its own
        return cls(root, folder)

    @property
    def git(self) -> Git | None:
        """The user's repository, for commands that only read. None for a plain folder."""
        return Git(self.root / ".git", self.root) if (self.root / ".git").exists() else None

    @property
    def is_nowhere(self) -> bool:
        """Whether this is just the folder that a terminal opens in, all of which nobody means to hand over."""
        return self.root in (Path.home().resolve(), Path("/")) and not self.git

    async def snapshot(self, store: Store, allow_read: tuple[str, ...] = ()) -> str:
        """Store the working tree as it stands: tracked and untracked files, without ignored and denied ones.

        A denied file that `allow_read` names is included for the checks' sake. Roles still cannot see it.
        """
        if self.is_nowhere:
            raise ConfigError(f"{self.root} is not a project. Run this in a project's folder, or give --repo.")
        try:
            paths, submodules = await self._listing(store)
        except GitError as error:
            raise ConfigError(f"Cannot read the repository at {self.root}: {error}") from error
        if len(paths) > SNAPSHOT_FILES:
            raise ConfigError(f"{self.root} has {len(paths):,} files. The limit is {SNAPSHOT_FILES:,}: ignore some.")
        hides = self.hides(allow_read)
        files = self._storable([path for path in paths if not hides(path)])
        try:
            tree = await take_in(store, self.root, files, self.git)
        except GitError as error:
            raise ConfigError(f"Cannot take a snapshot of {self.root}: {error}") from error
        return store.pin(await store.edit(tree, submodules))

    def hides(self, allow_read: tuple[str, ...]) -> Callable[[str], bool]:
        """Return a test for the denied files that `allow_read` does not name."""
        granted = {(self.root / path).expanduser().resolve() for path in allow_read}

        def is_granted(path: str) -> bool:
            return not granted.isdisjoint((self.root / path, *(self.root / path).parents[: path.count("/")]))

        return lambda path: is_denied(path) and not is_granted(path)

    async def withheld(self, store: Store, snapshot: str, allow_read: tuple[str, ...] = ()) -> list[str]:
        """Return the files that are not ignored, and that a snapshot lacks because they are denied or too large."""
        hides, (paths, _), held = self.hides(allow_read), await self._listing(store), await store.files(snapshot)
        lacking = (path for path in paths if path not in held)
        return [path for path in lacking if _size(f"{self.root}/{path}") > (-1 if hides(path) else SNAPSHOT_FILE_BYTES)]

    async def left_out(self, store: Store, base: str = EMPTY_TREE) -> list[str]:
        """Return what the project holds and its snapshots do not, for commands to borrow read-only.

        These are ignored files and folders (a folder ends in `/`), submodules, and files over the size limit. Denied
        files are not listed, though a listed folder may hold some. The files of `base` need no measuring.
        """
        git = self._lister(store)
        found = await git.names("ls-files", "-z", "-o", "-i", "--directory", *await self._excludes(store))
        paths, submodules = await self._listing(store)
        found += [f"{path}/" for path in submodules] + [path for path in paths if path.endswith("/")]
        unheld = paths - (await store.files(base)).keys()
        found += [path for path in unheld if _size(f"{self.root}/{path}") > SNAPSHOT_FILE_BYTES]
        return sorted(path for path in set(found) if not is_denied(path) and not self._holds_state(store, path))

    def _lister(self, store: Store) -> Git:
        return self.git or Git(store.path, self.root, store.path / "no.index")

    async def _excludes(self, store: Store) -> list[str]:
        """Return the options that tell git what is ignored, which includes any virtual environment."""
        excludes = [*CACHES, *(f"/{marker.parent.name}/" for marker in self.root.glob("*/pyvenv.cfg"))]
        excludes += ["/target/"] if (self.root / "target" / "CACHEDIR.TAG").exists() else []
        if store.path.is_relative_to(self.root):
            excludes.append(f"/{store.path.parents[1].relative_to(self.root)}/")
        return ["--exclude-standard", *(f"--exclude={pattern}" for pattern in excludes)]

    def _holds_state(self, store: Store, path: str) -> bool:
        return store.path.is_relative_to(self.root / path)

    async def _listing(self, store: Store) -> tuple[list[str], dict[str, Entry | None]]:
        git = self._lister(store)
        tracked = [row.split("\t", 1) for row in await git.names("ls-files", "-z", "--stage", "--sparse")]
        submodules: dict[str, Entry | None] = {
            path: Entry(SUBMODULE, head.split()[1][:40]) for head, path in tracked if head.startswith(SUBMODULE)
        }
        untracked = await git.names("ls-files", "-z", "-o", *await self._excludes(store))
        untracked = [path for path in untracked if path not in patterns(CACHES)]  # even if .gitignore has a "!" for it
        return [*dict.fromkeys(path for _, path in tracked if path not in submodules), *untracked], submodules

    def _storable(self, paths: list[str]) -> list[str]:
        """Keep the files and links that exist, are within the size limit, and do not lie beyond a link."""

        @cache
        def is_real(folder: str) -> bool:
            return not folder or (is_real(folder.rpartition("/")[0]) and not (self.root / folder).is_symlink())

        root = str(self.root)
        sized = (path for path in paths if 0 <= _size(f"{root}/{path}") <= SNAPSHOT_FILE_BYTES)
        return [path for path in sized if is_real(path.rpartition("/")[0])]


def _size(path: str) -> int:
    """Return the size of a file or a link, or -1 for anything else."""
    try:
        status = os.lstat(path)
    except OSError:
        return -1
    return status.st_size if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode) else -1
