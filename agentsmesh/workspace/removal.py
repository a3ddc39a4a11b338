"""Removes what commands and checkouts leave on disk."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

_PROCESSES = 8
_MANY_FOLDERS = 32
_FOLDERS_A_PROCESS = 200


def remove(path: Path) -> None:
    """Remove a file, a link or a folder, even one that a toolchain has made read-only."""
    if path.is_symlink() or not path.is_dir():
        with suppress(OSError):
            path.unlink()
        return
    _thin_out(path)
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        path.chmod(0o700)
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)


def _thin_out(path: Path) -> None:
    """Remove the branches of a large tree side by side, with `rm`, as threads would queue for the interpreter."""
    level = [str(path)]
    while 0 < len(level) < _MANY_FOLDERS:
        level = [below for folder in level for below in _folders_in(folder)]
    if level:
        shares = max(_PROCESSES, len(level) // _FOLDERS_A_PROCESS)
        with ThreadPoolExecutor(_PROCESSES) as pool:
            for share in range(shares):
                pool.submit(subprocess.run, ["rm", "-rf", "--", *level[share::shares]], capture_output=True)


def _folders_in(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    return []
