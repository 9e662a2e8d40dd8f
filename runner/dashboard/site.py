"""Builds the dashboard's pages. Their number and size are bounded, however long the fleet's history is."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, zip_longest
from typing import Any
from urllib.parse import quote

from runner.dashboard import plots, strip
from runner.dashboard.contents import RunContents
from runner.dashboard.file_versions import FileVersions
from runner.dashboard.history import HistoryRow, history_pages, page_count
from runner.dashboard.paths import INDEX, STATIC_FILES, STATIC_FOLDER, history_page, run_page
from runner.dashboard.render import environment
from runner.git.files import CommitFiles
from runner.github.names import repository_slug, web_url
from runner.ledger.entry import Entry
from runner.routine.widgets import WIDGETS_PATH, WIDGETS_ROUTINE, Widgets, read_widgets
from runner.views.fleet_view import FleetView
from runner.views.overview import Overview, Standing, overview
from runner.views.routine_status import RoutineStatus
from runner.views.run import Run, Unfinished
from runner.views.runs import unfinished_runs, whole_run

MAX_CARDS = 48
# The routines share this many runs. Each has at least _MIN_RUNS, or a full strip if it has a card.
MAX_SHARED_RUNS = 3000
MAX_RUNS_OF_A_ROUTINE = 300
_MIN_RUNS = 3
# Once the run pages add up to this, the rest are brief. The newest run of each routine is written first.
MAX_WHOLE_PAGES_BYTES = 30_000_000
_MAX_UNFINISHED = 3  # This many of a routine's running and queued runs have a page and a slot.


class Site(Mapping[str, bytes]):
    """The dashboard's files by relative path. Each is rendered when it is asked for.

    These may be published, so they hold no transcript and no text that awaits approval. Without `with_files`
    they hold no report, image or diff either.
    """

    def __init__(self, view: FleetView, *, with_files: bool = True) -> None:
        self._view = view
        self._with_files = with_files
        self._slug = repository_slug(view.env, view.remote.url)
        self._whole_runs: set[str | None] = set()
        self._whole_pages_bytes = 0
        self._templates = environment(view.redactor, view.now)
        self._templates.globals |= {
            "fleet_name": self._slug or view.remote.repository.root.name,
            "local": not view.snapshot,
        }

    def __getitem__(self, path: str) -> bytes:
        return (STATIC_FOLDER / path).read_bytes() if path in STATIC_FILES else self._pages[path]()

    def __contains__(self, path: object) -> bool:
        return path in STATIC_FILES or path in self._pages

    def __iter__(self) -> Iterator[str]:
        return iter([*STATIC_FILES, *self._pages])

    def __len__(self) -> int:
        return len(STATIC_FILES) + len(self._pages)

    @cached_property
    def _overview(self) -> Overview:
        return overview(self._view)

    @cached_property
    def _standings(self) -> Mapping[str, Standing]:
        return self._overview.standings()

    @property
    def _depth(self) -> int:
        """How many runs of each routine are listed."""
        share = MAX_SHARED_RUNS // max(1, len(self._overview.routines))
        return min(max(share, _MIN_RUNS), MAX_RUNS_OF_A_ROUTINE)

    @cached_property
    def _histories(self) -> dict[str, list[Entry]]:
        """Each routine's listed ledger entries, newest first."""
        names = [row.name for row in self._overview.routines]
        reader = self._view.reader
        with_card = reader.recent(names[:MAX_CARDS], max(self._depth, strip.LENGTH))
        return with_card | reader.recent(names[MAX_CARDS:], self._depth)

    @cached_property
    def _unfinished(self) -> Mapping[str, list[Unfinished]]:
        by_routine = defaultdict(list)
        for run in unfinished_runs(self._view):
            by_routine[run.routine].append(run)
        return by_routine

    @cached_property
    def _watches(self) -> dict[str, strip.Watch]:
        return strip.watches(self._view, self._histories)

    @cached_property
    def _versions(self) -> FileVersions:
        view = self._view
        files = view.files
        tip = files.commit if isinstance(files, CommitFiles) else view.remote.repository.resolve("HEAD")
        return FileVersions(view.remote, tip, view.reader.layout, view.now)

    @cached_property
    def _pages(self) -> dict[str, Callable[[], bytes]]:
        """A function that renders each page. The index is last, so it is written after what it links to."""
        rows = self._overview.routines
        pages: dict[str, Callable[[], bytes]] = {}
        last_parked = {entry.routine: entry for entry in self._view.parked}
        for parked in last_parked.values():
            pages[run_page(parked.run_id or "")] = partial(self._run, Run(parked, record={}, parked=True))
        for run in chain.from_iterable(runs[:_MAX_UNFINISHED] for runs in self._unfinished.values()):
            pages[run_page(run.occurrence.run_id)] = partial(self._run, run)
        newest_first = chain.from_iterable(zip_longest(*self._histories.values()))
        for entry in chain((row.last for row in rows), newest_first):
            if entry and entry.run_id:
                pages[run_page(entry.run_id)] = partial(self._landed_run, entry)
        for row in rows:
            for number in range(1, page_count(self._histories[row.name]) + 1):
                pages[history_page(row.name, number)] = partial(self._routine, row, number)
        return pages | {INDEX: self._index}

    def _render(self, template: str, root: str, **values: Any) -> bytes:
        return self._templates.get_template(template).render(root=root, pages=self, **values).encode()

    def _index(self) -> bytes:
        fleet = self._overview
        content = self._view.files.read(WIDGETS_PATH)
        authors = (run for run in self._histories.get(WIDGETS_ROUTINE, ()) if run.detail == WIDGETS_PATH)
        recent = {name: entries[: strip.LENGTH] for name, entries in self._histories.items()}
        return self._render(
            "index.html",
            root="",
            fleet=fleet,
            standings=self._standings,
            cards=[(row, self._strip(row)) for row in fleet.routines[:MAX_CARDS]],
            counts=Counter(self._standings.values()),
            spent={row.name: row.month_usd for row in fleet.costs.routines},
            home=Widgets() if content is None else read_widgets(content),
            home_run=next(authors, None),
            plots=plots.spend_plots(fleet.costs),
            spreads=plots.spreads(recent, self._view.definitions.fleet.routines),
        )

    def _history(self, name: str, number: int) -> Sequence[Sequence[HistoryRow]]:
        """Return the pages of a routine's history, at least as far as the one after page `number`."""
        return history_pages(self._histories[name], self._unfinished.get(name, ()), self._watches.get(name))

    def _routine(self, row: RoutineStatus, number: int) -> bytes:
        history = self._history(row.name, number)
        if number > len(history):
            raise KeyError(number)
        rows = history[number - 1]
        return self._render(
            "routine.html",
            root="../",
            row=row,
            standing=self._standings[row.name],
            history=rows,
            number=number,
            has_older=number < len(history),
            slots=self._strip(row),
            concerns=[concern for concern in self._overview.concerns if concern.routine == row.name],
            plots=plots.run_plots([item.entry for item in rows if item.entry], row.routine),
        )

    def _strip(self, row: RoutineStatus) -> list[strip.Slot]:
        name = row.name
        entries = self._histories[name][: strip.LENGTH]
        return strip.strip(entries, self._unfinished.get(name, ())[:_MAX_UNFINISHED], self._watches.get(name))

    def _landed_run(self, entry: Entry) -> bytes:
        run = whole_run(self._view, entry)
        if entry.run_id in self._whole_runs:
            return self._run(run)
        if self._whole_pages_bytes >= MAX_WHOLE_PAGES_BYTES:
            return self._run(run, is_brief=True)
        page = self._run(run)
        self._whole_runs.add(entry.run_id)
        self._whole_pages_bytes += len(page)
        return page

    def _run(self, run: Run | Unfinished, *, is_brief: bool = False) -> bytes:
        if isinstance(run, Unfinished):
            return self._render("unfinished.html", root="../", run=run)
        view = self._view
        with_files = self._with_files and not is_brief
        contents = RunContents(run, self._versions, view.redactor, self._file_url, with_files=with_files)
        return self._render(
            "run.html",
            root="../",
            run=run,
            is_brief=is_brief,
            with_files=with_files,
            files=contents.files,
            response=None if is_brief else contents.response(),
            reports=contents.reports(view.reader.layout.memory),
            held=view.held_runs.get(run.entry.run_id or ""),
        )

    def _file_url(self, commit: str | None, path: str) -> str | None:
        """Return a file's address on GitHub, at the commit or else on the branch. Elsewhere it has none."""
        snapshot = self._view.snapshot
        if not (self._slug and snapshot):
            return None
        branch = self._view.definitions.storage.ledger_branch or snapshot.default_branch
        location = f"{self._slug}/blob/{commit or branch.removeprefix('refs/heads/')}/{path}"
        return f"{web_url(self._view.env)}/{quote(location, errors='replace')}"
