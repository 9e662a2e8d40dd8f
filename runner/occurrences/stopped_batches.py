"""Clears away the message batches of an attempt that has been taken over, replaced or given up."""

from collections.abc import Mapping

from runner.agent import providers
from runner.agent.batching import clear_batches
from runner.agent.claude import Claude
from runner.model_credentials import batch_problem
from runner.occurrences.model import Occurrence


def clear_stopped_batches(env: Mapping[str, str], occurrence: Occurrence) -> None:
    """Cancel or delete the batches, if this machine has the model's key. This never raises."""
    if occurrence.started_at and not (providers.credential_problems(env) or batch_problem(env)):
        clear_batches(Claude(env), occurrence.run_id, occurrence.batch_id, occurrence.started_at)
