"""Picks the back end for a run."""

import sys
from typing import TYPE_CHECKING

from agentsmesh.core.errors import ConfigError
from agentsmesh.workspace.sandbox.base import Sandbox
from agentsmesh.workspace.sandbox.bubblewrap import Bubblewrap
from agentsmesh.workspace.sandbox.grants import Grants
from agentsmesh.workspace.sandbox.landlock import Landlock
from agentsmesh.workspace.sandbox.lending import project_loans
from agentsmesh.workspace.sandbox.policy import BackEnd
from agentsmesh.workspace.sandbox.probe import Report, probe
from agentsmesh.workspace.sandbox.runner import Runner
from agentsmesh.workspace.sandbox.seatbelt import Seatbelt

if TYPE_CHECKING:
    from agentsmesh.workspace.bench import Bench

BACK_ENDS = {back_end.name: back_end for back_end in (Bubblewrap(), Landlock(), Seatbelt())}
"""In the order of preference."""


async def open_sandbox(bench: "Bench") -> Sandbox:
    """Raises ConfigError for a faulty grant, or if the back end that the user named does not work."""
    if sys.platform == "win32":
        raise ConfigError("agentsmesh cannot run commands on Windows itself. Run it in WSL2 (wsl --install).")
    grants = await Grants.of(bench)
    back_end = await _choose(bench.settings.sandbox)
    loans = await project_loans(bench.project, bench.store, grants.paths, bench.base) if bench.project else []
    return Runner(bench, back_end, grants, loans)


async def survey() -> list[Report]:
    """Probe every back end. `auto` takes the first that has no problem."""
    return [await probe(back_end) for back_end in BACK_ENDS.values()]


async def _choose(wanted: str) -> BackEnd:
    for back_end in BACK_ENDS.values():
        if wanted in ("auto", back_end.name):
            if (problem := (await probe(back_end)).problem) is None:
                return back_end
            if wanted != "auto":
                raise ConfigError(
                    f"The {wanted} sandbox does not work here: {problem}. Run `agentsmesh doctor` to see which does."
                )
    return BackEnd()
