"""Defines the `routine` command. Subcommands load only when called, so that start-up stays quick."""

from importlib import import_module

import click
from click.shell_completion import CompletionItem

from runner.cli.boundary import run_command

# A command is the function `command` in the module of the same name, unless _SHARED_MODULES lists it.
SECTIONS = {
    "Set up": {
        "init": "Set up this repository.",
        "new": "Scaffold a routine.",
        "import": "Turn other products' workflows and agents into routines.",
        "demo": "Show a whole run in a scratch repository.",
        "sync": "Write the GitHub Actions workflows.",
    },
    "Check": {
        "doctor": "Try this machine's set-up, and say what to mend.",
        "validate": "Check routine files and the config.",
        "list": "List the routines.",
        "schema": "Print the JSON Schema of a routine or the config.",
        "schedule": "Turn English into cron and back, with the next fires.",
        "plan": "Say what a change does to the fleet.",
        "eval": "Run a routine on its cases, or compare two versions.",
        "channels": "List delivery channels, or test one.",
    },
    "Run": {
        "run": "Run a routine now.",
        "rerun": "Repeat a run, with the same event, text and inputs.",
        "tick": "Run all that is due.",
        "serve": "Tick on time and take events over HTTP.",
        "worker": "Run routines for a Temporal server.",
        "fire": "Fire a routine over HTTP.",
        "sign": "Sign a trust spec.",
        "actions": "The steps that generated workflows call.",
    },
    "Watch": {
        "status": "Show the fleet, problems first.",
        "drift": "Find routines that have gone silent.",
        "runs": "List recent runs.",
        "show": "Show one run whole.",
        "cost": "Show spend and the forecast.",
        "events": "List recent events, or replay one.",
        "dashboard": "Write the dashboard as static HTML.",
    },
    "Manage": {
        "approve": "Send what a run holds for approval.",
        "reject": "Drop what a run holds for approval.",
        "pause": "Stop a routine from firing.",
        "resume": "Let a paused or tripped routine fire again.",
        "ledger": "Restore or accept runs that the ledger has lost.",
        "remind": "Set, list or cancel reminders.",
        "move": "Rename a routine or move it to a workspace.",
        "delete": "Delete a routine and keep its history.",
        "mcp": "Manage routines from an MCP client.",
    },
}
SUMMARIES = {name: summary for section in SECTIONS.values() for name, summary in section.items()}

# Closely related commands share a module, in which each is the function `<name>_command`.
_SHARED_MODULES = {
    "rerun": "run",
    "serve": "server",
    "worker": "server",
    "fire": "server",
    "actions": "actions",
    "plan": "actions",
    "approve": "control",
    "reject": "control",
    "pause": "control",
    "resume": "control",
    "remind": "control",
    "ledger": "control",
    "import": "importing",
    "move": "moving",
    "delete": "moving",
}


class LazyCommands(click.Group):
    """A group that lists its commands from SECTIONS, and imports only the one that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUMMARIES:
            return None
        module = import_module(f"runner.cli.{_SHARED_MODULES.get(cmd_name, cmd_name)}")
        function = f"{cmd_name}_command" if cmd_name in _SHARED_MODULES else "command"
        command: click.Command = getattr(module, function)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(list(section.items()))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [
            CompletionItem(name, help=summary)
            for name, summary in SUMMARIES.items()
            if name.startswith(incomplete)
        ]
        return names + click.Command.shell_complete(self, ctx, incomplete)


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="routine-runner")
def routine() -> None:
    """Run scheduled AI routines from a Git repository.

    Exit 0: fine. 1: red, invalid, drifted or not saved. 2: could not start or could not check.
    """


def main() -> None:
    run_command(routine, "routine")
