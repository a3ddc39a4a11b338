"""A git store of our own, in which snapshots are trees of raw bytes."""

import os
import secrets
import shutil
import tempfile
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from agentsmesh.core.values import digest
from agentsmesh.workspace.git import Git
from agentsmesh.workspace.patterns import is_denied

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
FILE, PROGRAM, SYMLINK, SUBMODULE = "100644", "100755", "120000", "160000"
WORKING_TREE_INDEX = "working-tree.index"
"""Remembers the stat data of the user's files, so that a later snapshot reads only those that changed."""
ALL_BINARY = "info/all-binary"
"""An attributes file in the store that makes git take every file for a binary one."""

_CONFIG = "[core]\nrepositoryformatversion = 0\nbare = true\ncompression = 1\n"
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"
_LISTINGS_KEPT = 8
_WORTH_A_DIFF = 200


class Entry(NamedTuple):
    """A file that the store holds."""

    mode: str
    oid: str


class Content(NamedTuple):
    """A file to be stored."""

    mode: str
    data: bytes


class Change(NamedTuple):
    path: str
    old: Entry | None
    new: Entry | None
    renamed_from: str | None = None


Edits = Mapping[str, Entry | Content | None]
"""By path; None deletes."""


def store_path(state: Path, repo: str) -> Path:
    return state / "snapshots" / f"{digest(repo)}.git"


class Store:
    """One repository's snapshots. Each one that is made here is pinned by a ref of the run that made it."""

    def __init__(self, state: Path, repo: str, run_id: str) -> None:
        self.path = store_path(state, repo)
        self.git = Git(self.path)
        self._refs = f"refs/runs/{run_id}"
        self._listings: OrderedDict[str, dict[str, Entry]] = OrderedDict()
        self._views: dict[tuple[str, tuple[str, ...]], str] = {}
        self._allowed: dict[tuple[str, ...], set[str]] = {}
        if not self.path.exists():
            _create(self.path)

    def pin(self, tree: str) -> str:
        """Keep a snapshot for as long as the run is kept, and return it."""
        ref = self.path / self._refs / tree
        if not ref.exists():
            ref.parent.mkdir(parents=True, exist_ok=True)
            draft = ref.with_name(f"{secrets.token_hex(8)}.lock")  # git skips such names, should we die here
            draft.write_text(f"{tree}\n")
            draft.replace(ref)
        return tree

    def unpin(self) -> None:
        """Let go of all that this run has pinned."""
        shutil.rmtree(self.path / self._refs, ignore_errors=True)

    async def collect_garbage(self) -> None:
        """Remove what no run pins, and the whole store once none pins anything."""
        if not any((self.path / "refs").rglob("*/*/*")):
            shutil.rmtree(self.path, ignore_errors=True)
            return
        (self.path / WORKING_TREE_INDEX).unlink(missing_ok=True)  # it may name objects that are about to go
        await self.git("gc", "--quiet", "--prune=10.minutes.ago", config=["gc.packRefs=false"])

    async def files(self, tree: str) -> Mapping[str, Entry]:
        """Return every file of a snapshot, by path."""
        if (listing := self._listings.get(tree)) is None:
            listing = await self._list(tree)
        self._listings[tree] = listing
        self._listings.move_to_end(tree)
        while len(self._listings) > _LISTINGS_KEPT:
            self._listings.popitem(last=False)
        return listing

    async def _list(self, tree: str) -> dict[str, Entry]:
        """A run's snapshots differ little, so the difference from the last one listed is all that git is asked."""
        near, listing = next(reversed(self._listings.items()), (EMPTY_TREE, {}))
        if len(listing) < _WORTH_A_DIFF:
            rows = await self.git.names("ls-tree", "-rz", tree)
            split = (row.partition("\t") for row in rows)
            return dict(sorted((path, Entry(head[:6], head[-40:])) for head, _, path in split))
        listing, changes = dict(listing), await self.changes(near, tree)
        for change in changes:
            if change.new:
                listing[change.path] = change.new
            else:
                del listing[change.path]
        return listing if all(change.old for change in changes) else dict(sorted(listing.items()))

    async def blobs(self, entries: Iterable[Entry], source: Git | None = None) -> list[bytes]:
        """Return the content of several files, in order, from here or from `source`. That of a submodule is empty."""
        wanted = list(entries)
        oids = "".join(f"{entry.oid}\n" for entry in wanted if entry.mode != SUBMODULE)
        output = await (source or self.git)("cat-file", "--batch", stdin=oids.encode()) if oids else b""
        contents, at = [], 0
        for entry in wanted:
            if entry.mode == SUBMODULE:
                contents.append(b"")
                continue
            start = output.index(b"\n", at) + 1
            end = start + int(output[at:start].split()[2])
            contents.append(output[start:end])
            at = end + 1
        return contents

    async def size(self, entry: Entry) -> int:
        return int(await self.git.line("cat-file", "-s", entry.oid))

    async def read(self, tree: str, path: str) -> bytes | None:
        entry = (await self.files(tree)).get(path)
        return None if entry is None else (await self.blobs([entry]))[0]

    async def edit(self, tree: str, edits: Edits) -> str:
        """Return the snapshot that these edits make of another. Its cost does not grow with the tree."""
        if not edits:
            return tree
        branch = f"{self._refs}/draft".encode()
        script = [b"commit %s\nmark :1\ncommitter a <a> 0 +0000\ndata 0\n" % branch]
        if tree != EMPTY_TREE:
            script.append(b'M 040000 %s ""\n' % tree.encode())
        for path, new in sorted(edits.items(), key=lambda edit: edit[1] is not None):
            if new is None:
                script.append(b"D %s\n" % quoted(path))
            elif isinstance(new, Entry):
                script.append(b"M %s %s %s\n" % (new.mode.encode(), new.oid.encode(), quoted(path)))
            else:
                script.append(b"M %s inline %s\ndata %d\n" % (new.mode.encode(), quoted(path), len(new.data)))
                script += [new.data, b"\n"]
        script.append(b'\nls :1 ""\nreset %s\n\n' % branch)  # only the tree is wanted, so no branch is left
        answer = await self.git.line("fast-import", "--quiet", stdin=b"".join(script))
        return self.pin(answer.split()[2] if answer.startswith("040000") else EMPTY_TREE)

    async def view(self, tree: str, deny: tuple[str, ...]) -> str:
        """Return a snapshot without the files that a role with these `deny` patterns may not see."""
        if (tree, deny) not in self._views:
            allowed = self._allowed.setdefault(deny, set())
            unknown = (await self.files(tree)).keys() - allowed
            hidden = {path for path in unknown if is_denied(path, deny)}
            allowed |= unknown - hidden
            self._views[tree, deny] = await self.edit(tree, dict.fromkeys(hidden))
        return self._views[tree, deny]

    async def changes(self, old: str, new: str, *, renames: bool = False) -> list[Change]:
        if old == new:
            return []
        fields = iter(await self.git.names("diff-tree", "-r", "-z", "-M" if renames else "--no-renames", old, new))
        changes = []
        for head in fields:
            old_mode, new_mode, old_oid, new_oid, status = head[1:].split()
            source = next(fields) if status[0] == "R" else None
            before = None if status == "A" else Entry(old_mode, old_oid)
            after = None if status == "D" else Entry(new_mode, new_oid)
            changes.append(Change(next(fields), before, after, source))
        return changes

    async def diff(self, old: str, new: str, *options: str, config: Iterable[str] = ()) -> bytes:
        """Return the patch from one snapshot to another. Add `--binary` for one that carries binary files."""
        return b"" if old == new else await self.git("diff-tree", "-r", "-p", "-M", *options, old, new, config=config)


def _create(path: Path) -> None:
    """Make the store under another name first, so that two processes cannot see it half made."""
    path.parent.mkdir(exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=path.parent))
    for folder in ("objects/pack", "refs", "info"):
        (draft / folder).mkdir(parents=True)
    (draft / "HEAD").write_text("ref: refs/heads/none\n")
    (draft / "config").write_text(_CONFIG)
    (draft / "info" / "attributes").write_text(_ATTRIBUTES)
    (draft / ALL_BINARY).write_text("* -diff\n")
    try:
        draft.rename(path)
    except OSError:
        shutil.rmtree(draft)
        if not path.exists():
            raise


def quoted(path: str) -> bytes:
    return b'"%s"' % os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
