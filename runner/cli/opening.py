"""Opens the parts of the user's repository, for the commands that do not need a whole `Project`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from runner.git.remote import Unreachable
from runner.git.repository import Repository
from runner.github.names import repository_name
from runner.ledger.ledger import Ledger
from runner.project import Project
from runner.redact import Redactor
from runner.routine.definitions import Definitions

if TYPE_CHECKING:
    from runner.doctor.diagnosis import Diagnosis
    from runner.outbox.channel_check import ChannelChecker
    from runner.transcript.reading import Transcript
    from runner.views.fleet_view import FleetView


def checkout_root(start: Path | None = None) -> Path:
    """Return the top folder of the checkout that holds `start`, or else the current folder."""
    return Project.local(start).repository.root


def open_repository() -> Repository:
    return Project.local().repository


def project_name() -> str:
    """Return the repository's full name, such as acme/api, or "" if it has no remote."""
    project = Project.local()
    return repository_name(project.env, project.remote.url)


def open_ledger() -> Ledger:
    """Return the ledger where the checkout's config says that it is."""
    return Project.local().ledger


def open_definitions() -> Definitions:
    """Return the config and the routines as the checkout has them now, edits included."""
    return Project.local().definitions


def open_redactor() -> Redactor:
    """Return a redactor that also knows the secrets that the checkout's config and routines declare."""
    return Project.local().redactor


def open_fleet_view(*, local: bool) -> "FleetView":
    """Return a view of the fleet on the remote, or with `local` in the checkout."""
    # `tick` loads this module for shell completion, and starts faster without the views.
    from runner.views.fleet_view import FleetView

    return FleetView.open(Project.local(), local=local)


def open_last_fetched_view() -> "FleetView":
    """Return a view of the newest ledger that this clone holds, without asking the remote."""
    from runner.views.fleet_view import FleetView  # This is imported late for the same reason.

    return FleetView.last_fetched(Project.local())


def open_transcript(run_id: str, *, local: bool) -> "Transcript":
    """Return a run's transcript, from where the default branch's config keeps it or from this clone."""
    project = Project.local()
    if not local:
        with suppress(Unreachable):  # `load` reports that, unless this clone has the transcript.
            project = project.with_remote_settings()
    return project.transcripts.load(run_id, local=local)


def open_channel_checker() -> "ChannelChecker":
    """Return a checker for the channels that the checkout's config and routines name."""
    from runner.outbox.service import channel_checker  # This is imported late for the same reason.

    return channel_checker(Project.local())


def open_diagnoses(env: Mapping[str, str] = os.environ) -> Iterator["Diagnosis"]:
    """Try each part of the set-up that the checkout's config and routines need."""
    from runner.doctor.examine import examine  # These are imported late for the same reason.
    from runner.outbox.service import channel_checker
    from runner.views.fleet_view import FleetView

    project = Project.local(env=env)

    def open_view() -> FleetView:
        return FleetView(project, project.remote.snapshot())

    channels = channel_checker(project)
    for diagnosis in examine(project.definitions, project.ledger, open_view, channels, project.env):
        yield diagnosis._replace(detail=project.redactor.text(diagnosis.detail))
