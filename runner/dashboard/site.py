"""Builds the dashboard's pages. Their number depends on the fleet, never on the length of its history."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from runner.dashboard import plots, strip
from runner.dashboard.paths import INDEX, routine_page, run_page
from runner.dashboard.render import environment
from runner.errors import RunnerError
from runner.github.api import repository_slug, web_url
from runner.ledger.entry import Entry, month_of_run
from runner.routine.widgets import WIDGETS_PATH, WIDGETS_ROUTINE, Widgets, read_widgets
from runner.views.fleet_view import FleetView
from runner.views.overview import Overview, overview
from runner.views.routine_status import RoutineStatus
from runner.views.run import Run, Unfinished
from runner.views.runs import find_run, unfinished_runs, whole_run

MAX_CARDS = 48
# Only the first MAX_CARDS routines get a card on the front page. The others share this many run pages, but
# each gets at least _MIN_RUNS.
_MAX_RUNS_WITHOUT_CARDS = 1500
_MIN_RUNS = 3
_MAX_UNFINISHED = 3
_STATIC_FOLDER = Path(__file__).with_name("static")
_STATIC_FILES = ("style.css", "page.js")


class Site(Mapping[str, bytes]):
    """The dashboard's files by relative path. Each is rendered when it is asked for.

    Iterating gives the pages of recent runs only, but the page of any run can be looked up.
    """

    def __init__(self, view: FleetView) -> None:
        self._view = view
        self._slug = repository_slug(view.env, view.remote.url)
        self._templates = environment(view.redactor, view.now)
        self._templates.globals |= {
            "fleet_name": self._slug or view.remote.repository.root.name,
            "local": not view.snapshot,
        }

    def __getitem__(self, path: str) -> bytes:
        if path in _STATIC_FILES:
            return (_STATIC_FOLDER / path).read_bytes()
        if path in self._pages:
            return self._pages[path]()
        run_id = path.removeprefix("runs/").removesuffix(".html")
        if not month_of_run(run_id) or run_page(run_id) != path:
            raise KeyError(path)
        try:
            run = find_run(self._view, run_id)
        except RunnerError:
            raise KeyError(path) from None
        return self._run(run)

    def __iter__(self) -> Iterator[str]:
        return iter([*_STATIC_FILES, *self._pages])

    def __len__(self) -> int:
        return len(_STATIC_FILES) + len(self._pages)

    @cached_property
    def _overview(self) -> Overview:
        return overview(self._view)

    @cached_property
    def _histories(self) -> dict[str, list[Entry]]:
        """Each routine's recent ledger entries, newest first."""
        names = [row.name for row in self._overview.routines]
        with_card = names[:MAX_CARDS]
        without_card = names[MAX_CARDS:]
        share = _MAX_RUNS_WITHOUT_CARDS // max(1, len(without_card))
        depth = max(_MIN_RUNS, min(strip.LENGTH, share))
        reader = self._view.reader
        return reader.recent(with_card, strip.LENGTH) | reader.recent(without_card, depth)

    @cached_property
    def _unfinished(self) -> Mapping[str, list[Unfinished]]:
        by_routine = defaultdict(list)
        for run in unfinished_runs(self._view):
            by_routine[run.routine].append(run)
        return {name: runs[:_MAX_UNFINISHED] for name, runs in by_routine.items()}

    @cached_property
    def _pages(self) -> dict[str, Callable[[], bytes]]:
        """A function that renders each page. The index is last, so it is written after what it links to."""
        pages: dict[str, Callable[[], bytes]] = {}
        last_parked = {entry.routine: entry for entry in self._view.parked}
        for parked in last_parked.values():
            pages[run_page(parked.run_id or "")] = partial(self._run, Run(parked, record={}, parked=True))
        for row in self._overview.routines:
            for run in self._unfinished.get(row.name, ()):
                pages[run_page(run.occurrence.run_id)] = partial(self._run, run)
            for entry in (*self._histories[row.name], row.last):
                if entry and entry.run_id:
                    pages[run_page(entry.run_id)] = partial(self._landed_run, entry)
            pages[routine_page(row.name)] = partial(self._routine, row)
        return pages | {INDEX: self._index}

    def _render(self, template: str, root: str, **values: Any) -> bytes:
        page = self._templates.get_template(template).render(root=root, pages=self._pages, **values)
        return page.encode()

    def _index(self) -> bytes:
        fleet = self._overview
        content = self._view.files.read(WIDGETS_PATH)
        authors = (run for run in self._histories.get(WIDGETS_ROUTINE, ()) if run.detail == WIDGETS_PATH)
        return self._render(
            "index.html",
            root="",
            fleet=fleet,
            cards=[(row, self._strip(row)) for row in fleet.routines[:MAX_CARDS]],
            counts=Counter((row.health, row.tone) for row in fleet.routines),
            spent={row.name: row.month_usd for row in fleet.costs.routines},
            home=Widgets() if content is None else read_widgets(content),
            home_run=next(authors, None),
            plots=plots.spend_plots(fleet.costs),
            spreads=plots.spreads(self._histories, self._view.definitions.fleet.routines),
        )

    def _routine(self, row: RoutineStatus) -> bytes:
        entries = self._histories[row.name]
        return self._render(
            "routine.html",
            root="../",
            row=row,
            entries=entries,
            slots=self._strip(row),
            concerns=[concern for concern in self._overview.concerns if concern.routine == row.name],
            plots=plots.run_plots(entries, row.routine),
        )

    def _landed_run(self, entry: Entry) -> bytes:
        return self._run(whole_run(self._view, entry))

    def _run(self, run: Run | Unfinished) -> bytes:
        if isinstance(run, Unfinished):
            return self._render("unfinished.html", root="../", run=run)
        return self._render("run.html", root="../", run=run, file_link=partial(self._file_link, run))

    def _file_link(self, run: Run, path: str) -> str | None:
        """Return a published file's address on GitHub, or None if that is not known."""
        snapshot = self._view.snapshot
        if not (self._slug and snapshot):
            return None
        branch = self._view.definitions.storage.ledger_branch or snapshot.default_branch
        commit = run.record_commit if run.is_set_aside(path) else None
        location = f"{self._slug}/blob/{commit or branch.removeprefix('refs/heads/')}/{path}"
        return f"{web_url(self._view.env)}/{quote(location, errors='replace')}"

    def _strip(self, row: RoutineStatus) -> list[strip.Slot]:
        name = row.name
        return strip.strip(self._histories[name], self._unfinished.get(name, ()), self._watches.get(name))

    @cached_property
    def _watches(self) -> dict[str, strip.Watch]:
        return strip.watches(self._view, self._histories)
