"""Decides which of the files that a snapshot leaves out are lent to commands."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from agentsmesh.core.limits import SNAPSHOT_FILE_BYTES
from agentsmesh.workspace.patterns import is_denied, patterns
from agentsmesh.workspace.project import Project
from agentsmesh.workspace.sandbox.policy import real
from agentsmesh.workspace.sandbox.virtualenvs import is_virtualenv
from agentsmesh.workspace.store import EMPTY_TREE, Entry, Store

Kind = Literal["python", "node", "vendored", "built", "tracked", "granted"]

_VENDORED = ("vendor/", "bower_components/", "**/.yarn/cache/", "**/.yarn/unplugged/", ".pnp.*")
_BUILT = (
    *("*.so", "*.so.*", "*.dylib", "*.node", "*.egg-info/", "Cargo.lock"),
    *("_version.py", "version.py", "__version__.py", "*_pb2.py", "*_pb2.pyi", "*_pb2_grpc.py"),
)


@dataclass(frozen=True, slots=True)
class Loan:
    path: str
    """Its place in a checkout."""
    source: Path
    kind: Kind
    origin: Path
    """Where the project was when this was installed. Its own links and editable installs point there."""


async def project_loans(project: Project, store: Store, granted: Iterable[Path], base: str = EMPTY_TREE) -> list[Loan]:
    root = project.root
    left_out = [path.rstrip("/") for path in await project.left_out(store, base)]
    kinds: dict[str, Kind] = {path: kind for path in left_out if (kind := kind_of(root, path))}
    kinds |= {marker.parent.name: "python" for marker in root.glob("*/pyvenv.cfg")}  # even one that is called .env
    kinds |= dict.fromkeys(await _tracked(project, left_out), "tracked")
    for folder in _inside(root, map(Path, os.get_exec_path())):
        path = os.path.dirname(folder) if kind_of(root, os.path.dirname(folder)) == "python" else folder  # noqa: PTH120
        if any(_holds(above, path) for above in left_out):
            kinds.setdefault(path, kind_of(root, path) or "vendored")
    for path in _inside(root, granted):
        kinds |= dict.fromkeys([name for name in left_out if _holds(path, name) and name not in kinds], "granted")
        if is_denied(path) or is_denied(f"{path}/") or any(_holds(above, path) for above in left_out):
            kinds.setdefault(path, "granted")
    return [Loan(path, real(root / path), kinds[path], _origin(root, path)) for path in sorted(kinds)]


def _origin(root: Path, path: str) -> Path:
    """A link to the same place in another checkout leads to what was installed for that one."""
    source = real(root / path)
    top = next((above for above in source.parents if above / path == source), root)
    return top if top != real(Path.home()) and os.access(top / ".git", os.F_OK) else root


def installed(tree: Path, own: Mapping[str, Entry]) -> Iterator[tuple[str, Kind]]:
    """Yield what a setup command has added to a checkout's `own` files. A link could lead anywhere, so none counts."""
    own_folders = {str(folder) for path in own for folder in PurePosixPath(path).parents}
    for parent, folders, files in os.walk(tree):
        for name in (*folders, *files):
            source = Path(parent, name)
            path = source.relative_to(tree).as_posix()
            kind = None if path in own or path in own_folders or source.is_symlink() else kind_of(tree, path)
            if kind:
                yield path, kind
            if (kind or path in own) and name in folders:
                folders.remove(name)


def kind_of(root: Path, path: str) -> Kind | None:
    if not (root / path).is_dir():
        return "vendored" if path in patterns(_VENDORED) else "built" if path in patterns(_BUILT) else None
    if is_virtualenv(root / path) or os.access(root / path / "conda-meta", os.F_OK):
        return "python"
    if path.rpartition("/")[2] == "node_modules":
        return "node"
    return "vendored" if f"{path}/" in patterns(_VENDORED) else "built" if f"{path}/" in patterns(_BUILT) else None


async def _tracked(project: Project, left_out: list[str]) -> list[str]:
    """Return the submodules, and the tracked files that are too big for a snapshot."""

    def may_be(path: Path) -> bool:
        return os.access(path / ".git", os.F_OK) or (path.is_file() and path.stat().st_size > SNAPSHOT_FILE_BYTES)

    if not project.git or not (paths := [path for path in left_out if may_be(project.root / path)]):
        return []
    found = await project.git.names("--literal-pathspecs", "ls-files", "-z", "--", *paths)
    return [path for path in found if path in paths]


def _inside(root: Path, paths: Iterable[Path]) -> list[str]:
    return [path.relative_to(root).as_posix() for path in paths if path.is_relative_to(root) and ".." not in path.parts]


def _holds(folder: str, path: str) -> bool:
    return folder == "." or f"{path}/".startswith(f"{folder}/")
