"""Drift: routines that have stopped reporting, or whose reports have stopped meaning much."""

from runner.engine.drift.gather import check
from runner.engine.drift.report import Finding, Report, Result

__all__ = ["Finding", "Report", "Result", "check"]
