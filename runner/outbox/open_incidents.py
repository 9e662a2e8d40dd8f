"""Says which incidents are open. Every run asks this, and few need the code that sends an alert."""

import hashlib
from pathlib import Path

from runner.state.store import Transaction

INCIDENT_PREFIX = "incident/"


def read_open_incidents(view: Transaction, prefix: str) -> list[str]:
    """Return the open incidents whose keys start with `prefix`, sorted."""
    return sorted(key.removeprefix(INCIDENT_PREFIX) for key in view.keys(INCIDENT_PREFIX + prefix))


def is_open(view: Transaction, local_dir: Path, incident: str) -> bool:
    return view.has(INCIDENT_PREFIX + incident) or local_marker(local_dir, incident).exists()


def local_marker(local_dir: Path, incident: str) -> Path:
    """Return the empty file that exists while the incident is known only to this clone."""
    return local_dir / "incidents" / hashlib.sha256(incident.encode(errors="replace")).hexdigest()[:32]
