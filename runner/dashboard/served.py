"""Builds the pages that `routine serve` shows to its readers.

They are the static ones, and also all of the history, the texts that await approval, and transcripts.
"""

from collections.abc import Callable, Sequence
from datetime import datetime

from runner.dashboard import strip
from runner.dashboard.history import RUNS_PER_PAGE, HistoryRow, history_pages
from runner.dashboard.paths import history_page, number_of_history_page, run_id_of_page
from runner.dashboard.render import environment
from runner.dashboard.site import Site
from runner.errors import RunnerError
from runner.ledger.entry import Entry
from runner.redact import Redactor
from runner.transcript.reading import Transcript
from runner.views.fleet_view import FleetView
from runner.views.held import unsent_of
from runner.views.runs import find_run, whole_run
from runner.views.transcript import UNFINISHED, describe_events

MAX_TRANSCRIPT_EVENTS = 2000
# The texts of a transcript share this many characters.
MAX_TRANSCRIPT_LENGTH = 2_000_000


class ServedSite(Site):
    """Any run and any page of history can be looked up, although iterating gives only the recent ones.

    `load_transcript` raises RunnerError for one that may not be shown. `problem` says why `view` is old.
    """

    def __init__(
        self, view: FleetView, load_transcript: Callable[[str], Transcript], problem: str | None = None
    ) -> None:
        super().__init__(view)
        self._load_transcript = load_transcript
        self._templates.globals |= {"is_served": True, "read_problem": problem, "unsent_of": unsent_of}

    def __getitem__(self, path: str) -> bytes:
        if super().__contains__(path):
            return super().__getitem__(path)
        number = number_of_history_page(path)
        for row in self._overview.routines if number else ():
            if history_page(row.name, number) == path:
                return self._routine(row, number)
        run_id = run_id_of_page(path)
        if run_id is None:
            raise KeyError(path)
        if path.startswith("transcripts/"):
            return self._transcript(run_id)
        try:
            run = find_run(self._view, run_id)
        except RunnerError:
            raise KeyError(path) from None
        return self._run(run)

    def __contains__(self, path: object) -> bool:
        """Return whether a link to the path is worth making. To be certain would take a search."""
        return super().__contains__(path) or run_id_of_page(str(path)) is not None

    @property
    def _depth(self) -> int:
        return min(super()._depth, RUNS_PER_PAGE)

    def _history(self, name: str, number: int) -> Sequence[Sequence[HistoryRow]]:
        histories = self._view.reader.recent([name], number * RUNS_PER_PAGE + 1)
        watch = strip.watches(self._view, histories).get(name)
        return history_pages(histories[name], self._unfinished.get(name, ()), watch)

    def _landed_run(self, entry: Entry) -> bytes:
        # No page is stored, so none needs to be brief.
        return self._run(whole_run(self._view, entry))

    def _transcript(self, run_id: str) -> bytes:
        try:
            transcript = self._load_transcript(run_id)
        except RunnerError as error:
            return self._render("transcript.html", root="../", run_id=run_id, events=[], notice=str(error))
        events = list(describe_events(transcript))
        half = MAX_TRANSCRIPT_EVENTS // 2
        kept = events if len(events) <= MAX_TRANSCRIPT_EVENTS else [*events[:half], None, *events[-half:]]
        passages = sum(len(event.passages) for event in kept if event)
        return self._render(
            "transcript.html",
            root="../",
            run_id=run_id,
            events=kept,
            notice=None if transcript.end else UNFINISHED,
            max_length=MAX_TRANSCRIPT_LENGTH // max(1, passages),
        )


def problem_page(path: str, title: str, problem: str, redactor: Redactor, now: datetime) -> bytes:
    """Return a page that stands in for the one at `path`. It needs nothing from the remote."""
    template = environment(redactor, now).get_template("problem.html")
    root = "../" * path.count("/")
    return template.render(root=root, is_served=True, title=title, problem=problem).encode()
