"""The `agentsmesh` command. A subcommand's module is imported only when it is used."""

import gc
import io
import logging
import os
import sys
from importlib import import_module

import click

from agentsmesh.core.errors import ConfigError, MeshError, Suspended
from agentsmesh.views.text import plain

COMMANDS = {
    "solve": "Turn a goal into a tested, cross-reviewed patch.",
    "review": "Cross-review a commit, a range, a patch or uncommitted work.",
    "ask": "Give one role a goal.",
    "run": "Run a scenario.",
    "runs": "List runs.",
    "show": "Explain one run.",
    "watch": "Follow a run from another terminal.",
    "report": "Write one run as an HTML page.",
    "apply": "Put a run's patch into the working tree, or on a branch.",
    "resume": "Go on with a run that stopped or waits.",
    "replay": "Run a journal again with no model, and compare.",
    "approve": "Approve a waiting request, or answer a question.",
    "deny": "Deny a waiting request.",
    "eval": "Measure a team on a suite of tasks, or compare two configurations.",
    "prune": "Delete old runs.",
    "worker": "Do the work of runs on other machines, over NATS.",
    "doctor": "Check the model, the sandbox, git and the tests.",
    "init": "Write a starter configuration.",
    "roles": "List who may do what.",
    "check": "Validate roles, scenarios and settings, with no model.",
    "trust": "Let this repository's configuration run code and widen the sandbox.",
    "schema": "Print a JSON Schema for editors.",
    "memory": "List, search or forget what roles remember.",
    "mcp": "Serve solve, review and scenarios as tools for an editor's assistant.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"agentsmesh.cli.commands.{cmd_name}").command
        gc.freeze()  # the modules stay, and searching them for garbage at exit takes a tenth of a second
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="agentsmesh")
def cli() -> None:
    """A team of role agents whose verdicts rest on evidence that the runtime produced."""


class _PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return plain(super().format(record))


def main() -> None:
    if sys.platform == "win32":
        sys.exit("agentsmesh needs Linux or macOS for its sandbox. On Windows, run it in WSL2.")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter())
    logging.getLogger("agentsmesh").addHandler(handler)
    try:
        sys.exit(cli.main(prog_name="agentsmesh", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # so that the last flush does not fail again
    except MeshError as error:
        click.echo(plain(str(error)), err=True)
        sys.exit(2 if isinstance(error, ConfigError) else 4 if isinstance(error, Suspended) else 1)
