"""A task's scratch repository, which holds all that agents may see of it."""

import glob
import os
import secrets
from collections.abc import Collection, Mapping
from contextlib import closing
from pathlib import Path

from agentsmesh.checks.runner import Checker
from agentsmesh.core.errors import ConfigError
from agentsmesh.core.evidence import CheckResult
from agentsmesh.core.messages import CheckOrder
from agentsmesh.core.result import Result
from agentsmesh.core.secrets import Redactor
from agentsmesh.evals.archives import read_archive
from agentsmesh.evals.suite import Task
from agentsmesh.journal.ownership import own
from agentsmesh.scenario.api import Team
from agentsmesh.workspace.bench import Bench
from agentsmesh.workspace.git import Git
from agentsmesh.workspace.history import DEEPEN, WITHHELD_BEFORE, History
from agentsmesh.workspace.patterns import is_denied, patterns
from agentsmesh.workspace.project import Project
from agentsmesh.workspace.removal import remove
from agentsmesh.workspace.sandbox.lending import project_loans
from agentsmesh.workspace.store import EMPTY_TREE, FILE, Content, Edits, Entry, Store


def contents(files: Mapping[str, str]) -> dict[str, Content]:
    return {path: Content(FILE, text.encode(errors="replace")) for path, text in files.items()}


async def commit_of(task: Task) -> str | None:
    """Return the commit that a task starts from, if it has a repository."""
    if not task.repo:
        return None
    if commit := await _history(task.repo).commit(task.revision):
        return commit
    advice = DEEPEN if await _history(task.repo).is_shallow() else "Check the spelling, or fetch it."
    raise ConfigError(f"{task.repo} has no revision {task.revision!r}, which the task {task.id} names. {advice}")


class Stage:
    """Memory is kept by a repository's path, and no two stages have the same one, so tasks share no memory."""

    def __init__(self, team: Team, task: Task, private: Collection[Path] = (), name: str | None = None) -> None:
        """Agents cannot read the `private` files. `name` is that of an earlier stage, whose run is to be resumed."""
        self._private = [path.resolve() for path in private]
        self.task, self.name = task, name or f"{task.id[:60]}-{secrets.token_hex(6)}"
        self._host_team, self._state = team, team.history.state
        self.folder = self._state / "evals" / "tasks" / self.name
        self.store = Store(self._state, str(self.folder), "eval")
        self.base = EMPTY_TREE
        self.hidden_files: Edits = {}

    @property
    def team(self) -> Team:
        """How the team's own project is tested has no bearing on a task."""
        task, host = self.task, self._host_team
        denied = [*host.desk.settings.deny_read, *map(str, self._private), *filter(None, (task.repo, task.archive))]
        return host.for_repo(self.folder, test=task.test, checks=task.checks, junit=None, deny_read=denied)

    async def set_up(self) -> None:
        task, store = self.task, self.store
        whole = await self._from_repo()
        whole = await store.edit(whole, read_archive(Path(task.archive)) if task.archive else {})
        whole = await store.edit(whole, contents(task.files))
        await self._check_paths(whole)
        withheld = await self._withheld(whole)
        self.hidden_files = {**withheld, **contents(task.hidden.files if task.hidden else {})}
        self.base = await store.edit(whole, dict.fromkeys(withheld))
        remove(self.folder)
        self.folder.mkdir(parents=True)
        await Git(self.folder / ".git", self.folder)("init", "--quiet", "--template=")
        await Git(store.path, self.folder, self.folder / ".git" / "index")("read-tree", "--reset", "-u", self.base)
        if task.repo:
            await self._link_dependencies(Path(task.repo))

    async def play(self, scenario: str | Path = "solve") -> Result:
        """Start the task's run. `scenario` is for a task that does not say how it is run."""
        task, team = self.task, self.team
        if task.patch:
            return await team.review(task.patch.encode(errors="replace"), context=task.goal)
        if task.role:
            return await team.ask(task.role, task.goal)
        return await team.run(task.scenario or scenario, **({"goal": task.goal} if task.goal else {}) | task.inputs)

    async def check(self, snapshot: str, command: str, timeout_s: float | None = None) -> CheckResult:
        """Run tests on a snapshot in the sandbox, outside any run."""
        settings, owner = self.team.desk.settings, f"eval-{secrets.token_hex(6)}"
        bench = Bench(
            self._state, owner, self.store, Project(self.folder), settings, Redactor.of_environment(os.environ)
        )
        with own(self._state, owner), closing(bench):
            if await bench.needs_approval():
                raise ConfigError(
                    "No sandbox works here for the hidden tests. To run them without, add --sandbox none."
                )
            return await Checker(bench).run(CheckOrder(snapshot=snapshot, command=command, timeout_s=timeout_s))

    def close(self) -> None:
        """The run keeps its own snapshots, so it can still be shown and made a case."""
        remove(self.folder)
        self.store.unpin()

    async def _from_repo(self) -> str:
        if not (repo := self.task.repo):
            return EMPTY_TREE
        history, theirs = _history(repo), {os.path.relpath(path, repo) for path in self._private}
        files = await history.files(await commit_of(self.task))
        kept = {path: entry for path, entry in files.items() if path not in theirs and not is_denied(path)}
        return await history.copy(self.store, EMPTY_TREE, kept, is_denied, WITHHELD_BEFORE)

    async def _link_dependencies(self, repo: Path) -> None:
        """Let commands borrow what is installed in the task's repository, as they would in a run there."""
        linked = []
        for loan in await project_loans(Project(repo), self.store, ()):
            link = self.folder / loan.path
            if link.parent.is_dir() and link.parent == link.parent.resolve() and not os.path.lexists(link):
                link.symlink_to(loan.source)
                linked.append(f"/{glob.escape(loan.path)}\n")
        (self.folder / ".git" / "info").mkdir()
        (self.folder / ".git" / "info" / "exclude").write_bytes(os.fsencode("".join(linked)))

    async def _check_paths(self, whole: str) -> None:
        """A mistyped path would show agents the hidden tests, or make a right finding a false alarm."""
        task, files = self.task, await self.store.files(whole)
        for pattern in task.hidden.paths if task.hidden else ():
            named = patterns((pattern.removeprefix("!"),))
            if not any(path in named for path in files):
                raise ConfigError(f"{pattern!r} in `hidden.paths` fits none of the task's files.")
        for defect in task.expect.findings:
            if defect.path and defect.path not in files and defect.path not in (task.patch or ""):
                raise ConfigError(f"{defect.path!r} in `expect.findings` is in neither the task's files nor its patch.")

    async def _withheld(self, whole: str) -> dict[str, Entry]:
        """Return the files that `hidden.paths` names, and those that are the same as in `hidden.files`."""
        if not (hidden := self.task.hidden):
            return {}
        judged = await self.store.files(await self.store.edit(EMPTY_TREE, contents(hidden.files)))
        named = patterns(hidden.paths)
        return {
            path: entry
            for path, entry in (await self.store.files(whole)).items()
            if path in named or (judged.get(path) == entry and hidden.files[path].strip())
        }


def _history(repo: str) -> History:
    return History(Git(Path(repo, ".git"), Path(repo)))
