"""Takes the files of a working tree into the store, byte for byte."""

import os
import secrets
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from agentsmesh.core.concurrency import gather
from agentsmesh.workspace.git import Git, GitError, joined, one_a_line
from agentsmesh.workspace.store import WORKING_TREE_INDEX, Store, quoted

_MANY_FILES = 200
_UPDATE = ("update-index", "--add", "--remove", "--replace", "-z")


async def take_in(store: Store, root: Path, files: Sequence[str], repository: Git | None) -> str:
    """Return the snapshot of these files. Only those that changed since the last one are read."""
    index = store.path / f"{secrets.token_hex(8)}.index"
    git = Git(store.path, root, index)
    try:
        with suppress(FileNotFoundError):
            # With its time, by which git knows that a file may have changed just after it was read.
            shutil.copy2(store.path / WORKING_TREE_INDEX, index)
        if index.exists():
            await _forget(git, set(await git.names("ls-files", "-z")).difference(files))
        elif repository and len(files) > _MANY_FILES:
            files = await _copy_known(git, files, repository)
        # With every file counted as big, git writes one pack in place of a loose object for each.
        packed = ["core.bigFileThreshold=1"] if len(files) > _MANY_FILES else []
        await git(*_UPDATE, "--stdin", stdin=joined(files), config=packed)
        tree = store.pin(await git.line("write-tree"))
        index.replace(store.path / WORKING_TREE_INDEX)
    finally:
        index.unlink(missing_ok=True)
    return tree


async def _copy_known(git: Git, files: Sequence[str], repository: Git) -> list[str]:
    """Hash the files, and meanwhile copy those that the user's repository has, compressed. Return the others."""
    known: set[str] = set()

    async def hash_all() -> None:
        await git(*_UPDATE, "--info-only", "--stdin", stdin=joined(files))

    async def copy_staged() -> None:
        with suppress(GitError):  # objects that we cannot read, such as those of another hash
            staged = await _staged(repository)
            known.update(await _copy(git, {staged[path] for path in files if path in staged}, repository))

    await gather([hash_all, copy_staged])
    others = [path for path, oid in (await _staged(git)).items() if oid not in known]
    await _forget(git, others)
    return others


async def _copy(git: Git, oids: set[str], repository: Git) -> set[str]:
    """Copy those of the objects that the repository has, and return them.

    They are borrowed only by commands that write none, since writing one that it has would touch its pack.
    """
    objects = await repository.line("rev-parse", "--path-format=absolute", "--git-path", "objects")
    borrowing = Git(git.git_dir, env={"GIT_ALTERNATE_OBJECT_DIRECTORIES": os.fsdecode(quoted(objects))})
    found = await borrowing("cat-file", "--batch-check=%(objectname)", "--buffer", stdin=one_a_line(oids))
    known = {line for line in found.decode().splitlines() if not line.endswith("missing")}
    pack = str(git.git_dir / "objects" / "pack" / "pack")
    await borrowing("pack-objects", "--quiet", "--window=0", "--non-empty", pack, stdin=one_a_line(known))
    return known


async def _staged(git: Git) -> dict[str, str]:
    """Return the ids in an index, by path."""
    return {row[row.index("\t") + 1 :]: row[7:47] for row in await git.names("ls-files", "-z", "--stage", "--sparse")}


async def _forget(git: Git, paths: Iterable[str]) -> None:
    if names := joined(paths):
        await git("update-index", "--force-remove", "-z", "--stdin", stdin=names)
