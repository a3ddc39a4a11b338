"""Resolves what a new run is to do: its roles, its scenario and the snapshots that it starts from."""

import inspect
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentsmesh.config.repo import RepoConfig
from agentsmesh.config.roles import RoleBook
from agentsmesh.config.settings import load_settings
from agentsmesh.core.errors import ConfigError
from agentsmesh.core.limits import GOAL_CHARS
from agentsmesh.core.link import RunSpec
from agentsmesh.core.messages import MANAGER
from agentsmesh.core.result import Result
from agentsmesh.core.roles import Role
from agentsmesh.core.scenario import Scenario, Step
from agentsmesh.core.shipped import shipped
from agentsmesh.core.text import headline, some
from agentsmesh.core.values import Json
from agentsmesh.scenario import casting
from agentsmesh.scenario.desk import Desk
from agentsmesh.scenario.flow import WHOLE_GOAL, Flow
from agentsmesh.scenario.host import Host
from agentsmesh.scenario.sitting import Play
from agentsmesh.tools.registry import needs_workspace
from agentsmesh.workspace.store import EMPTY_TREE, Store

if TYPE_CHECKING:
    from agentsmesh.scenario.script import Script


@dataclass(frozen=True, slots=True)
class Prepared:
    name: str
    title: str
    spec: RunSpec
    play: Play


def as_recorded(scenario: Scenario) -> Json:
    """Its roles and inputs are recorded apart, resolved."""
    return scenario.model_dump(exclude_defaults=True, exclude={"roles", "inputs"})


def play_of(scenario: Scenario) -> Play:
    return lambda manager: Flow(manager, scenario).run()


class Launch:
    """Every fault that can be found without a model is raised here, as a ConfigError."""

    def __init__(self, host: Host, desk: Desk, run_id: str) -> None:
        self._host, self._desk, self._run_id = host, desk, run_id

    @cached_property
    def store(self) -> Store:
        return Store(self._host.state, str(self._desk.project.root), self._run_id)

    def abandon(self) -> None:
        """Let go of the snapshots of a run that will not take place."""
        if "store" in self.__dict__:
            self.store.unpin()

    async def ask(self, role: str, goal: str) -> Prepared:
        step = Step(id="ask", role=role, task=WHOLE_GOAL)
        return await self._prepared(Scenario(name="ask", steps=(step,)), {"goal": _goal(goal)}, self._desk.book)

    async def solve(self, goal: str, from_run: str | None) -> Prepared:
        scenario, book = self._load("solve")
        if from_run is None:
            return await self._prepared(scenario, {"goal": _goal(goal)}, book, base=await self._snapshot())
        from agentsmesh.workspace.merge import merge

        result, inputs = await self._earlier(from_run)
        base = await self._snapshot()
        merged = await merge(self.store, result.base or base, base, result.snapshot or base)
        if merged.conflicts:
            raise ConfigError(
                f"The patch of run {result.run_id} conflicts with your later edits to {some(merged.conflicts)}."
            )
        earlier = {
            "run_id": result.run_id,
            "findings": [f.model_dump() for f in result.findings if f.state != "fixed" and f.quote],
            "out_of_scope": result.tests.out_of_scope if result.tests else (),
        }
        whole = (
            f"{inputs.get('goal') or inputs.get('context', '')}\n\nFeedback on the work so far: {_goal(goal)}".strip()
        )
        return await self._prepared(scenario, {"goal": whole}, book, base=base, start=merged.snapshot, earlier=earlier)

    async def review(self, target: str | bytes | None, context: str | None, run: str | None) -> Prepared:
        from agentsmesh.workspace.targets import Target, resolve_target

        project = self._desk.project
        if run is None:
            granted = load_settings(self._desk.flags, os.environ, None).allow_read
            found = await resolve_target(project, self.store, target, granted)
        else:
            result, inputs = await self._earlier(run)
            if not (result.patch and result.base and result.snapshot):
                raise ConfigError(f"Run {result.run_id} made no patch, so there is nothing to review.")
            found = Target(self.store.pin(result.base), self.store.pin(result.snapshot), str(inputs.get("goal", "")))
        config = self._desk.base_config or await RepoConfig.from_snapshot(self.store, found.base, project.root)
        self._desk = replace(self._desk, base_config=config)
        scenario, book = self._load("review")
        inputs = {"context": _limited(context or found.description[:GOAL_CHARS], "description")}
        prepared = await self._prepared(
            scenario, inputs, book, base=found.base, start=found.snapshot, risks=found.risks, is_review=True
        )
        return replace(prepared, title=target if isinstance(target, str) else prepared.title or "uncommitted work")

    async def run(self, scenario: "str | Path | Script", inputs: Mapping[str, Any]) -> Prepared:
        if callable(scenario):
            return await self._script(scenario, (), None, inputs)
        if path := script_path(scenario):
            from agentsmesh.scenario.script_files import load_script

            return await self._script(*load_script(path), path=path, inputs=inputs)
        from agentsmesh.config.scenarios import resolve_inputs

        loaded, book = self._load(scenario)
        values = resolve_inputs(loaded, inputs)
        if scenario == "review":
            return await self.review(None, values["context"], None)
        return await self._prepared(loaded, values, book)

    async def _script(
        self, script: "Script", cast: Sequence[Role | str], path: Path | None, inputs: Mapping[str, Any]
    ) -> Prepared:
        """A script's roles cannot be read off it. They are its `ROLES`, else the team's, else all that there are."""
        from agentsmesh.scenario.script import play
        from agentsmesh.scenario.script_files import checked_inputs

        desk, own = self._desk, [role for role in cast if isinstance(role, Role)]
        book, given = desk.new_book(*own), [role.name for role in (*desk.given, *own)]
        named = [*given, *(role for role in cast if isinstance(role, str))]
        names = named or casting.usable(book.names(), book, desk.settings) or [MANAGER]
        roles = casting.with_teammates(names, book, desk.settings, given)
        casting.check_models(
            map(roles.__getitem__, named or [MANAGER]), desk.settings, self._host.models(desk.settings)
        )
        fields: Json = {}
        if any(map(needs_workspace, roles.values())):
            roles |= casting.with_teammates([MANAGER, *desk.settings.reviewers], book, desk.settings, given)
            fields = await self._files(await self._snapshot_if_any())
        name = path.stem if path else inspect.unwrap(script).__name__
        described = {"name": name, "script": str(path) if path else None}
        spec = self._spec(described, checked_inputs(script, inputs), roles, fields)
        return Prepared(name, _title(spec.inputs), spec, partial(play, script=script))

    def _load(self, scenario: str | Path) -> tuple[Scenario, RoleBook]:
        from agentsmesh.config.scenarios import load_scenario

        book = self._desk.new_book()
        return load_scenario(scenario, self._desk.config, book), book

    async def _prepared(self, scenario: Scenario, inputs: Json, book: RoleBook, **fields: Any) -> Prepared:
        desk = self._desk
        casting.check_names(desk.flags, book)
        speakers = casting.speakers_of(scenario, desk.settings, desk.critics)
        roles = casting.with_teammates(speakers, book, desk.settings, [role.name for role in desk.given])
        casting.check_models(roles.values(), desk.settings, self._host.models(desk.settings))
        roles |= casting.callers_of(scenario, book)
        if casting.works_on_files(scenario, roles):
            fields |= await self._files(fields.get("base") or await self._snapshot_if_any())
        spec = self._spec(as_recorded(scenario), inputs, roles, fields)
        return Prepared(scenario.name, _title(spec.inputs), spec, play_of(scenario))

    def _spec(self, scenario: Json, inputs: Json, roles: dict[str, Role], fields: Json) -> RunSpec:
        desk = self._desk
        return RunSpec(
            scenario=scenario,
            inputs=self._host.redactor.data(inputs),
            settings=desk.settings,
            roles=roles,
            repo=str(desk.project.root),
            folder=desk.project.folder,
            **fields,
        )

    async def _files(self, base: str) -> Json:
        return {"base": base, "test_command": await self._desk.test_command(self.store, base)}

    async def _snapshot(self) -> str:
        return await self._desk.project.snapshot(self.store, self._desk.settings.allow_read)

    async def _snapshot_if_any(self) -> str:
        return EMPTY_TREE if self._desk.project.is_nowhere else await self._snapshot()

    async def _earlier(self, run: str) -> tuple[Result, Json]:
        history = self._host.history
        row = history.store.find(run)
        spec = history.store.spec(row)
        if spec["repo"] != str(self._desk.project.root):
            raise ConfigError(f"Run {row.id} was made in {spec['repo']}. Run this there, or give --repo.")
        return await history.result(row), spec["inputs"]


def _goal(text: str) -> str:
    if not text.strip():
        raise ConfigError("The goal is empty. Say what you want done.")
    return _limited(text, "goal")


def _limited(text: str, what: str) -> str:
    if len(text) > GOAL_CHARS:
        raise ConfigError(
            f"The {what} has {len(text):,} characters, and the limit is {GOAL_CHARS:,}. Put the rest in a file."
        )
    return text


def script_path(scenario: str | Path) -> Path | None:
    """Return the file of a scenario that is written in Python."""
    if (built_in := shipped("scenarios") / f"{scenario}.py").is_file() and "/" not in str(scenario):
        scenario = built_in
    return Path(scenario).expanduser().resolve() if Path(scenario).suffix == ".py" else None


def _title(inputs: Json) -> str:
    return headline(next((value for value in inputs.values() if isinstance(value, str)), ""))
