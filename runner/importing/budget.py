"""Chooses the budget of an imported routine, since neither product requires one."""

from typing import Any

from runner.importing.draft import ImportDraft

DEFAULT_MINUTES = 20
# This is what GitHub Agentic Workflows allows a run by default.
MAX_COST_USD = 10
MAX_TURNS = 500
_MINUTES_PER_DOLLAR = 10
_TURNS_PER_MINUTE = 10
_TOOL_CALLS_PER_TURN = 3


def set_budget(draft: ImportDraft, minutes: int, turns: int | None, dollars: float | None = None) -> None:
    """Set the limits that the source gives, and fit the others to the time that it allows."""
    turns = turns or min(MAX_TURNS, minutes * _TURNS_PER_MINUTE)
    budget: dict[str, Any] = draft.section("budget")
    budget["max_cost_usd"] = dollars or min(MAX_COST_USD, max(1, round(minutes / _MINUTES_PER_DOLLAR)))
    budget["max_runtime_minutes"] = minutes
    budget["max_tool_calls"] = turns * _TOOL_CALLS_PER_TURN
    draft.fields["maxTurns"] = turns
