"""Runs git with none of the user's settings, hooks or variables."""

import hashlib
import os
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from agentsmesh.core.errors import ConfigError, MeshError, Stopped

_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_ALLOW_PROTOCOL": "none",  # a partial clone must not fetch what it lacks
    "GIT_AUTHOR_NAME": "agentsmesh",
    "GIT_AUTHOR_EMAIL": "agentsmesh@localhost",
    "GIT_COMMITTER_NAME": "agentsmesh",
    "GIT_COMMITTER_EMAIL": "agentsmesh@localhost",
}
_SETTINGS = (
    "core.fsmonitor=false",
    "core.untrackedCache=false",
    f"core.hooksPath={os.devnull}",
    f"core.excludesFile={os.devnull}",
    f"core.attributesFile={os.devnull}",
    "core.quotePath=false",
    "checkout.workers=8",
    "gc.auto=0",
)


class GitError(MeshError):
    """Git failed. The message is what it printed."""


@dataclass(frozen=True, slots=True)
class Git:
    git_dir: Path
    work_tree: Path | None = None
    index: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)

    async def __call__(self, *args: str, stdin: bytes = b"", config: Iterable[str] = (), ok: int = 0) -> bytes:
        """Return standard output. Raises GitError if the exit status is above `ok`."""
        command, env = self._invocation(args, config)
        try:
            done = await anyio.run_process(
                command,
                input=stdin or None,
                stdin=None if stdin else subprocess.DEVNULL,
                env=env,
                cwd=self.work_tree or self.git_dir.parent,
                check=False,
                start_new_session=True,  # Ctrl-C is for us to act on, not for git
            )
        except FileNotFoundError as error:
            if error.filename == "git":
                raise ConfigError(
                    "git is not installed, or not on PATH. agentsmesh needs git 2.38 or newer."
                ) from error
            raise
        except anyio.BrokenResourceError as error:
            raise Stopped(f"git {args[0]} ended early. Is the disk full? Free some space, then resume.") from error
        if 0 <= done.returncode <= ok:
            return done.stdout
        said = done.stderr.decode(errors="replace").strip()
        if "No space left on device" in said or "quota exceeded" in said:
            raise Stopped(f"The disk is full ({said}). Free some space, then resume.")
        raise GitError(said or f"git {args[0]} exited with {done.returncode}")

    def succeeds(self, *args: str) -> bool:
        """Ask a quick question, without an event loop."""
        command, env = self._invocation(args, ())
        try:
            return subprocess.run(command, env=env, cwd=self.work_tree, capture_output=True).returncode == 0
        except FileNotFoundError:
            return False

    async def line(self, *args: str, stdin: bytes = b"") -> str:
        return os.fsdecode(await self(*args, stdin=stdin)).strip()

    async def names(self, *args: str, stdin: bytes = b"", ok: int = 0) -> list[str]:
        """Return the fields of output that was asked for with `-z`."""
        return os.fsdecode(await self(*args, stdin=stdin, ok=ok)).split("\0")[:-1]

    def _invocation(self, args: Iterable[str], config: Iterable[str]) -> tuple[list[str], dict[str, str]]:
        env = {"PATH": os.environ.get("PATH", os.defpath), **_ENVIRONMENT, "GIT_DIR": str(self.git_dir), **self.env}
        if self.work_tree:
            env["GIT_WORK_TREE"] = str(self.work_tree)
        if self.index:
            env["GIT_INDEX_FILE"] = str(self.index)
        settings = [word for setting in (*_SETTINGS, *config) for word in ("-c", setting)]
        return ["git", *settings, *args], env


def joined(names: Iterable[str]) -> bytes:
    """Return names as input for `-z --stdin`."""
    return os.fsencode("".join(f"{name}\0" for name in names))


def one_a_line(words: Iterable[str]) -> bytes:
    """Return object ids or revisions as input for `--stdin` and `--batch`."""
    return "".join(f"{word}\n" for word in words).encode()


def blob_id(content: bytes) -> str:
    """Return the id that our store gives to a file's content."""
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()
