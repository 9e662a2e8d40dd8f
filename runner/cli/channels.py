"""`routine channels` lists the delivery channels, or sends a sample post to one."""

from dataclasses import asdict

import click

from runner.cli.completion import routine_names
from runner.cli.opening import open_channel_checker, open_redactor
from runner.cli.output import json_option, print_json, say
from runner.clock import now


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> int:
    """List the delivery channels and what each lacks on this machine.

    Exit 1 if a channel that is configured or used lacks anything.
    """
    if context.invoked_subcommand:
        return 0
    channels = open_channel_checker().reports()
    ok = not any(channel.lacks and channel.wanted for channel in channels)
    if as_json:
        print_json({"ok": ok, "channels": [asdict(channel) for channel in channels]})
        return int(not ok)
    width = max(len(channel.name) for channel in channels)
    for channel in channels:
        state = "; ".join(channel.lacks) or "ready"
        if channel.members:
            state = f"{', '.join(channel.members)}: {state}"
        used = f" (used by {', '.join(channel.used_by)})" if channel.used_by else ""
        note = "" if channel.wanted else " (unused)"
        say(f"{channel.name:{width}}  {channel.type or '-':14}  {state}{used}{note}")
    return int(not ok)


@command.command("test")
@click.argument("name")
@click.option(
    "--routine", shell_complete=routine_names, help="Use the options that this routine gives the channel."
)
@json_option
@click.pass_context
def test(context: click.Context, name: str, routine: str | None, as_json: bool) -> int:
    """Send a sample post to a channel, or to each of a list. Nothing is saved or retried later."""
    problem = open_channel_checker().send_sample(name, routine, open_redactor(), now())
    # --json may come before the subcommand or after it.
    if as_json or (context.parent and context.parent.params["as_json"]):
        print_json({"ok": not problem, "channel": name, "error": problem})
    else:
        say(f"{name}: {problem or 'sent a sample'}", err=bool(problem))
    return int(bool(problem))
