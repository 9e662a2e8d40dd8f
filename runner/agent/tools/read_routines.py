"""The ReadRoutines tool offers only those actions of the Routines tool that change nothing."""

from runner.agent.tools.context import ToolContext
from runner.agent.tools.define import define
from runner.agent.tools.tool import Tool

_ACTIONS = ("list", "inspect", "runs", "run", "check")
_DESCRIPTION = """\
Look at your workspace's routines and their runs. Each action, with its arguments (? is optional):
list. inspect: name. runs: name?, failed?, limit?. run: id.
check: name, text (a whole routine file, which is validated and not saved)."""


def build(context: ToolContext) -> Tool:
    optional = {"name": str, "id": str, "text": str, "failed": bool, "limit": int}
    call = context.make_routines_tool().call
    return define("ReadRoutines", _DESCRIPTION, call, {"action": _ACTIONS}, optional, logs_action=True)
