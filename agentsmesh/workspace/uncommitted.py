"""The user's uncommitted work, as two snapshots.

`git status` would rewrite the index and run the repository's filters, so what it would say is worked out here.
"""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from agentsmesh.workspace.conversions import Conversions
from agentsmesh.workspace.git import Git
from agentsmesh.workspace.history import WITHHELD_AFTER, WITHHELD_BEFORE, History
from agentsmesh.workspace.project import Project
from agentsmesh.workspace.store import SUBMODULE, Content, Entry, Store

_INDEX_ROW = r"(\w) (\d+) (\w+) \d\t([^\0]*)\0  ctime: (\d+):(\d+)\n  mtime: (\d+):(\d+)\n(?:  .*\n)*?  size: (\d+).*\n"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


@dataclass(frozen=True, slots=True)
class _Staged:
    entry: Entry
    assumed: bool
    """Git takes it for unchanged without looking, as it does outside a sparse checkout."""
    stamp: tuple[int, int, int] | None
    """Its ctime, mtime and size when staged. None if it could have changed again within the same tick."""


async def uncommitted(project: Project, history: History, store: Store, allow_read: tuple[str, ...]) -> tuple[str, str]:
    """Return HEAD and the working tree. A file that git calls unchanged is on both sides as it is on disk."""
    snapshot = await project.snapshot(store, allow_read)
    work, head = await store.files(snapshot), await history.files(await history.commit("HEAD"))
    index, withheld = await _index(history.git), await project.withheld(store, snapshot, allow_read)

    def is_unchanged(path: str) -> bool:
        return path in head and (
            head[path] == work.get(path) or _is_clean(project.root / path, head[path], index.get(path))
        )

    same = {path for path in withheld if is_unchanged(path) or _has_id(project.root / path, head.get(path))}
    changed = {path: head.get(path) for path in {**head, **work} if path not in same and not is_unchanged(path)}
    base = await history.copy(store, snapshot, changed, project.hides(allow_read), WITHHELD_BEFORE)
    snapshot = await store.edit(snapshot, {path: WITHHELD_AFTER for path in withheld if path not in same})
    return await _without_conversions(history.git, store, base, snapshot)


async def outside_sparse_checkout(git: Git) -> set[str]:
    """Return the tracked files that the user chose not to check out."""
    skipped = (row[2:] for row in await git.names("ls-files", "-z", "-t") if row.startswith("S"))
    return {path for path in skipped if not os.path.lexists(f"{git.work_tree}/{path}")}


async def _index(git: Git) -> dict[str, _Staged]:
    rows = re.findall(_INDEX_ROW, os.fsdecode(await git("ls-files", "-z", "-v", "--stage", "--debug")))
    written = Path(await git.line("rev-parse", "--absolute-git-dir"), "index").stat().st_mtime_ns if rows else 0
    index = {}
    for tag, mode, oid, path, ctime, ctime_ns, mtime, mtime_ns, size in rows:
        stamp = int(ctime) * 10**9 + int(ctime_ns), int(mtime) * 10**9 + int(mtime_ns), int(size)
        index[path] = _Staged(Entry(mode, oid), tag == "S" or tag.islower(), stamp if stamp[1] < written else None)
    return index


def _is_clean(file: Path, committed: Entry, staged: _Staged | None) -> bool:
    if staged is None or staged.entry != committed:
        return False
    try:
        status = file.lstat()
    except OSError:
        return staged.assumed
    return staged.assumed or staged.stamp == (status.st_ctime_ns, status.st_mtime_ns, status.st_size % 2**32)


def _has_id(file: Path, entry: Entry | None) -> bool:
    """Whether a file that the store does not hold has the content of an entry."""
    if entry is None:
        return False
    digest = hashlib.new("sha1" if len(entry.oid) == 40 else "sha256", b"blob %d\0" % file.lstat().st_size)
    if file.is_symlink():
        digest.update(bytes(file.readlink()))
    elif os.access(file, os.R_OK):
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest() == entry.oid


async def _without_conversions(git: Git, store: Store, base: str, snapshot: str) -> tuple[str, str]:
    """Drop the differences that only a checkout made: line ends, modes that the disk lacks, LFS content."""
    pairs = {path: (old, new) for path, old, new, _ in await store.changes(base, snapshot) if old and new}
    pairs = {path: (old, new) for path, (old, new) in pairs.items() if SUBMODULE not in (old.mode, new.mode)}
    conversions = await Conversions.of(git, pairs)
    data = iter(await store.blobs(entry for pair in pairs.values() for entry in pair))
    unchanged, converted = {}, {}
    for path, (old, new) in pairs.items():
        before, on_disk = Content(old.mode, next(data)), Content(new.mode, next(data))
        after = conversions.committed(path, on_disk, before)
        if after == before or _points_to(before.data, on_disk.data):
            unchanged[path] = new
        elif after != on_disk:
            converted[path] = after
    return await store.edit(base, unchanged), await store.edit(snapshot, converted)


def _points_to(pointer: bytes, data: bytes) -> bool:
    return pointer.startswith(_LFS_POINTER) and hashlib.sha256(data).hexdigest().encode() in pointer
