"""Makes an eval case from a run's transcript."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import yaml

from runner.errors import RunnerError
from runner.github.reads.table import READS
from runner.routine.case_files import case_folders
from runner.routine.cases import MAX_CASE_BYTES, is_typed_if_unquoted, parse_case
from runner.routine.problems import FileReport
from runner.routine.tool_table import MCP_PREFIX, TOOLS
from runner.transcript.reading import Event, Transcript
from runner.views.formatting import counted

_OUTSIDE_TOOLS = ("GitHub", *(tool.name for tool in TOOLS if not tool.stays_in_checkout))
_HEADER = "# Saved from run {run_id}. Under `expect`, say what a good run does.\n"


class SavedCase(NamedTuple):
    path: str
    text: str
    contents: list[str]  # These say what the file holds, for whoever is about to commit it.


class _CaseDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Text of several lines is written as a block, which people can read and edit."""
        style = "|" if "\n" in text else "'" if is_typed_if_unquoted(text) else None
        # A block would not keep the line breaks that only YAML knows.
        if any(character in text for character in "\x85\u2028\u2029"):
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=style)


_CaseDumper.add_representer(str, _CaseDumper.represent_text)


def case_from(transcript: Transcript, name: str) -> SavedCase:
    """Return a case for the routine `name`. Raises RunnerError if the transcript cannot make a valid one."""
    run = transcript.run
    run_id = run["run_id"]
    if run.get("is_fire_cut"):
        raise RunnerError(
            f"the event of run {run_id} was too large for its transcript; write the case by hand"
        )
    if any(step["name"] == "eval" for step in transcript.of_kind("step")):
        raise RunnerError(f"{run_id} is an eval's run, and so has a case already; save a real run")
    gates = [script for script in transcript.of_kind("script") if script["name"] == "gate"]
    checkouts = [step for step in transcript.of_kind("step") if step["name"] == "checkout"]
    results = [result for call in transcript.calls for result in _results_of(call)]
    fields = {
        "now": run["started_at"],
        "commit": checkouts[-1]["text"] if checkouts else None,
        "expect": _expectations(transcript.end or {}),
        "inputs": run.get("inputs") or None,
        "text": run.get("text"),
        "payload": run.get("payload"),
        # A gate that failed is left to run, since it may be what is to be mended.
        "gate": gates[-1].get("stdout", "") if gates and gates[-1]["ok"] else None,
        "after": _followed_runs(checkouts[-1]) if checkouts else None,
        "tools": _mcp_tools(transcript) or None,
        "results": results or None,
    }
    fields = {key: value for key, value in fields.items() if value is not None}
    path = f"{case_folders(name)[-1]}/{run_id}.yaml"
    text = _HEADER.format(run_id=run_id) + as_yaml(fields)
    if len(text.encode()) > MAX_CASE_BYTES:
        raise RunnerError(f"the case would pass the limit of {MAX_CASE_BYTES >> 20} MB; write one by hand")
    report = FileReport(path)
    if parse_case(text, report) is None:
        raise RunnerError("\n".join([f"run {run_id} makes no valid case:", *map(str, report.errors)]))
    return SavedCase(path, text, list(_contents(fields)))


def as_yaml(fields: Mapping[str, Any]) -> str:
    return yaml.dump(dict(fields), Dumper=_CaseDumper, sort_keys=False, allow_unicode=True, width=110)


def _results_of(call: Event) -> Iterator[dict[str, Any]]:
    """Yield the call as a recorded result, unless an eval would make it for real."""
    tool = call["tool"]
    if call.get("denied") or not (tool in _OUTSIDE_TOOLS or tool.startswith(MCP_PREFIX)):
        return
    arguments = dict(call.get("input") or {})
    if tool == "GitHub" and arguments.get("action") not in READS and call["ok"]:
        return
    # A model seldom words a search in the same way twice, so searches are answered in their order.
    arguments.pop("query", None)
    yield {"tool": tool, "arguments": arguments, "result" if call["ok"] else "error": call.get("result", "")}


def _followed_runs(checkout: Event) -> list[dict[str, Any]] | None:
    keys = ("routine", "status", "bullets", "outputs")
    return [{key: run[key] for key in keys} for run in checkout.get("after", ())] or None


def _mcp_tools(transcript: Transcript) -> dict[str, Any]:
    prompts = transcript.of_kind("prompt")
    return {name: tool for prompt in prompts for name, tool in prompt.get("mcp_tools", {}).items()}


def _expectations(end: Event) -> dict[str, Any]:
    """A run that went well should go so again. Any other should become green."""
    if end.get("outcome") == "idle":
        return {"status": "idle"}
    expect: dict[str, Any] = {"status": "green"}
    if end.get("status") == "green" and end.get("writes"):
        expect["github"] = {write["action"]: True for write in end["writes"]}
    return expect


def _contents(fields: Mapping[str, Any]) -> Iterator[str]:
    words = {
        "payload": "the event",
        "text": "the fire's text",
        "inputs": "the inputs",
        "gate": "the gate's output",
        "after": "the digests of the runs that it followed",
    }
    for key, what in words.items():
        if fields.get(key):
            yield f"{what} ({_size(fields[key])})"
    results = fields.get("results", ())
    for tool, count in Counter(result["tool"] for result in results).items():
        size = _size([result for result in results if result["tool"] == tool])
        yield f"{counted(count, 'call')} of {tool}, with arguments and results ({size})"
    if "tools" in fields:
        yield f"the descriptions of {counted(len(fields['tools']), 'MCP tool')}"
    yield "the run's time and commit" if "commit" in fields else "the run's time"


def _size(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return counted(len(text), "character")
