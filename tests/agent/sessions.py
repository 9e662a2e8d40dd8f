"""Runs a session in this process, against the stand-in or any other model."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from runner.agent import claude
from runner.agent.budget import Meter
from runner.agent.prompt import PromptContext
from runner.agent.session import run_session
from runner.agent.session_input import SessionInput
from runner.agent.tools.tool import Tool
from runner.clock import Deadline
from runner.git.tree import WorkTree
from runner.redact import Redactor
from runner.routine.config import load_config
from runner.routine.parse import parse_routine
from runner.transcript.writer import TranscriptWriter
from tests.support.messages_api import MessagesApi
from tests.support.repos import routine_text

INSTRUCTION = "Check the feeds and report what is new."
NOW = datetime(2027, 3, 15, 9, 30, tzinfo=UTC)
SECRET = "hunter2-hunter2"


def tool(name, call, read_only=False):
    return Tool(name, f"The {name} tool.", {"type": "object"}, call, read_only)


ECHO = tool("Echo", lambda arguments: arguments.get("text", "ok") * arguments.get("times", 1))


@cache
def default_routine():
    config = load_config(WorkTree(Path(__file__).parent))  # No config is there, so it has the defaults.
    return parse_routine("routines/feeds.md", routine_text(INSTRUCTION).encode(), config).routine


def briefing(**fields):
    return replace(PromptContext(NOW, "2027-03-15T09:00:00Z", "schedule", INSTRUCTION), **fields)


def run_with(
    model, *, cap=1, meter=None, grants=(), max_turns=25, model_id=None, network=False, done_when=(), **fields
):
    routine = replace(
        default_routine(), effort=fields.pop("effort", None), body=fields.pop("body", INSTRUCTION)
    )
    routine = replace(routine, tools=tuple(grants), max_turns=max_turns, model=model_id or routine.model)
    routine = replace(routine, network=network, done_when=done_when)
    steps, markers = [], []
    defaults = {
        "prompt_context": briefing(),
        "tools": [ECHO],
        "deadline": Deadline(300),
        "redactor": Redactor([SECRET]),
        "transcript": TranscriptWriter(Redactor([SECRET])),
        "max_tool_calls": 100,
        "on_step": steps.append,
        "on_checkpoint": markers.append,
        "compliance": "claude-haiku-5-5",
    }
    job = SessionInput(routine=routine, model=model, meter=meter or Meter(cap, {}), **{**defaults, **fields})
    return SimpleNamespace(**run_session(job)._asdict(), meter=job.meter, steps=steps, markers=markers)


def play(script, *, record=None, **options):
    """`script` may be a stand-in that is not yet started."""
    with script if isinstance(script, MessagesApi) else MessagesApi(script) as api:
        run = run_with(claude.connect(api.env, record, Redactor([SECRET])), **options)
    assert [refusal for refusal in api.refusals if "too long" not in refusal] == []
    run.api = api
    return run


def last_said(body):
    return str(body["messages"][-1]["content"])
