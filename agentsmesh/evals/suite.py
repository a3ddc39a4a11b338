"""A suite file: tasks, and what counts as solving each."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from agentsmesh.config.source import Source, raise_all, read_bytes
from agentsmesh.config.validation import validate
from agentsmesh.config.yaml_files import read_yaml
from agentsmesh.core.errors import ConfigError, nearest
from agentsmesh.core.evidence import Finding, Verdict
from agentsmesh.core.roles import Names, Strings
from agentsmesh.core.shipped import shipped
from agentsmesh.core.values import Frozen, Json
from agentsmesh.workspace.history import is_safe_path


def _inside(files: dict[str, str]) -> dict[str, str]:
    for path in files:
        if not is_safe_path(path) or "\0" in path:
            raise ValueError(f"write {path!r} as a plain path from the top of the task's project, such as src/app.py")
    return files


def _with_empty_files(files: Any) -> Any:
    return {path: "" if text is None else text for path, text in files.items()} if isinstance(files, dict) else files


Files = Annotated[dict[str, str], BeforeValidator(_with_empty_files), AfterValidator(_inside)]
Endings = Annotated[
    tuple[Literal[Verdict, "done", "stopped", "waiting"], ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]


class Hidden(Frozen):
    """Tests that judge the delivered patch, and that no agent sees."""

    files: Files = Field(default_factory=dict)
    paths: Strings = Field(default=(), description="Patterns of the task's own files to keep from the agents.")
    test: str | None = Field(default=None, description="The default is the task's test command.")
    seconds: PositiveFloat | None = Field(default=None, description="The default is the deadline of any check.")


class Defect(Frozen):
    """What a serious finding must be like to count as having found it. A key that is left out fits any."""

    path: str | None = None
    lines: tuple[PositiveInt, PositiveInt] | None = Field(default=None, description="First and last, on the new side.")
    claim: str = Field(default="", description="Words that the claim holds, in any case.")

    def is_found_by(self, finding: Finding) -> bool:
        first, last = finding.line or 0, finding.end_line or finding.line or 0
        is_there = self.lines is None or (first <= self.lines[1] and last >= self.lines[0])
        return is_there and self.path in (None, finding.path) and self.claim.lower() in finding.claim.lower()


class ToolUse(Frozen):
    used: Names = Field(default=(), description="Each is called at least once.")
    unused: Names = Field(default=(), description="None is called.")
    failed: Names = Field(default=(), description="Each fails or is refused at least once.")


class Expected(Frozen):
    verdict: Endings = Field(default=(), description="Any of these.")
    output: Strings = Field(default=(), description="Texts that the answer holds, in any case.")
    findings: tuple[Defect, ...] = Field(default=(), description="The defects of `patch`. With none, it is clean.")
    tools: ToolUse = Field(default_factory=ToolUse)


class Task(Frozen):
    id: str = Field(pattern=r"^[A-Za-z][\w.-]*$")
    goal: str = Field(default="", description="For a review, what the patch is for.")
    repo: str | None = Field(default=None, description="A git repository, from the suite's folder.")
    revision: str = "HEAD"
    archive: str | None = Field(default=None, description="A tar file, from the suite's folder.")
    files: Files = Field(default_factory=dict, description="They go on top of `repo` and `archive`.")
    test: str | None = Field(default=None, description="The test command that agents see. The default is detected.")
    checks: Strings = ()
    patch: str | None = Field(default=None, description="A diff of the files, to be reviewed.")
    role: str | None = Field(default=None, description="Give the goal to this role alone.")
    scenario: str | None = Field(default=None, description="A name, or a .yaml file from the suite's folder.")
    inputs: Json = Field(default_factory=dict, description="The scenario's inputs, beside `goal`.")
    hidden: Hidden | None = None
    expect: Expected = Field(default_factory=Expected)

    @model_validator(mode="after")
    def _can_be_judged(self) -> "Task":
        rules = {
            "give only one of `patch`, `role` and `scenario`": sum(map(bool, (self.patch, self.role, self.scenario)))
            > 1,
            "the task needs a `goal`, or a `patch` to review": not (
                self.goal.strip() or self.patch or self.scenario or self.inputs
            ),
            "nothing says when the task is solved. Add `hidden` or `expect`": not (
                self.patch or self.hidden or self.expect != Expected()
            ),
            "`hidden` needs a `test` command, its own or the task's": self.hidden
            and not (self.hidden.test or self.test),
            "a review delivers no patch for `hidden` to judge. Use `expect.findings`": self.patch and self.hidden,
            "`expect.findings` needs a `patch` to review": self.expect.findings and not self.patch,
            "`patch` holds the text of a diff, not the name of a file": self.patch and "\n" not in self.patch.strip(),
            "`lines` are the first and then the last": any(
                defect.lines and defect.lines[0] > defect.lines[1] for defect in self.expect.findings
            ),
            "`revision` needs a `repo`": "revision" in self.model_fields_set and not self.repo,
            "a suite cannot start a Python script. Give it with --scenario": (self.scenario or "").endswith(".py"),
        }
        if broken := next((rule for rule, is_broken in rules.items() if is_broken), None):
            raise ValueError(broken)
        return self


class Suite(Frozen):
    description: str = ""
    tasks: tuple[Task, ...] = Field(min_length=1)


def built_in_suites() -> dict[str, Path]:
    return {path.stem: path for path in shipped("evals").glob("*.yaml")}


def find_suite(name: str) -> Path:
    """Return the file with this name, or else the built-in suite."""
    built_in = built_in_suites()
    if Path(name).is_file():
        return Path(name)
    if name not in built_in:
        raise ConfigError(
            f"There is no suite file {name}, and no built-in suite of that name. {nearest(name, built_in)}"
        )
    return built_in[name]


def load_suite(path: Path) -> Suite:
    """Return a checked suite, with its tasks' paths made absolute."""
    return parse_suite(path, read_bytes(path))


def parse_suite(path: Path, content: bytes) -> Suite:
    source = read_yaml(path, content)
    suite = validate(Suite, source)
    tasks = tuple(_anchored(task, path.resolve().parent) for task in suite.tasks)
    raise_all(_faults(tasks, source))
    return suite.model_copy(update={"tasks": tasks})


def suite_text(suite: Suite) -> str:
    keys = suite.model_dump(mode="json", exclude_defaults=True)
    return yaml.dump(keys, Dumper=_Writer, sort_keys=False, allow_unicode=True, width=120)


class _Writer(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        """Write a file's text as a block, and quote what `read_yaml` would take for a number or a boolean."""
        is_text = tag.endswith(":str")
        is_plain = re.fullmatch(r"(?i)(?!(true|false|null)$)[a-z][\w ./-]*", value) or not is_text
        is_block = "\n" in value and not re.search("[\x85\u2028\u2029]", value)  # YAML takes these for line ends
        return super().represent_scalar(tag, value, None if is_plain else "|" if is_block else '"')


def _anchored(task: Task, folder: Path) -> Task:
    is_file = (task.scenario or "").endswith((".yaml", ".yml"))
    paths = {"repo": task.repo, "archive": task.archive, "scenario": task.scenario if is_file else None}
    return task.model_copy(
        update={key: str((folder / Path(path).expanduser()).resolve()) for key, path in paths.items() if path}
    )


def _faults(tasks: tuple[Task, ...], source: Source) -> Iterator[ConfigError]:
    first: dict[str, int] = {}
    for at, task in enumerate(tasks):
        if first.setdefault(task.id, at) != at:
            other = source.place(("tasks", first[task.id], "id"))
            yield source.fault(("tasks", at, "id"), f"The task at {other} has the id {task.id!r} too. Use another id.")
        if task.repo and not Path(task.repo, ".git").exists():
            yield source.fault(("tasks", at, "repo"), f"{task.repo} is not the top folder of a git repository.")
        if task.archive and not Path(task.archive).is_file():
            yield source.fault(("tasks", at, "archive"), f"There is no file {task.archive}.")
