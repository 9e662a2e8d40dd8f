import json
import re
from datetime import timedelta

import pytest

from runner.dashboard.folder import MANIFEST, write_site
from runner.dashboard.paths import routine_page, run_page
from runner.dashboard.served import ServedSite
from runner.dashboard.site import MAX_CARDS, Site
from runner.errors import RunnerError
from runner.routine.widgets import WIDGETS_PATH
from runner.views.fleet_view import FleetView
from tests.support.ledgers import line
from tests.support.machines import push_at
from tests.support.sample_fleet import NOW, project_at, run_at, write_runs

DAY = timedelta(days=1)


def site_of(repo):
    push_at(repo, NOW - DAY / 24)
    return Site(FleetView.open(project_at(repo)))


def test_more_history_makes_the_site_no_larger(repo):
    names, sizes = [f"r{number}" for number in range(MAX_CARDS + 60)], []
    repo.configure(routines=[{"name": name, "maxAgeHours": 48} for name in names])
    for days in (range(1, 32), range(32, 70)):
        write_runs(repo, (run_at(name, NOW - back * DAY) for name in names for back in days))
        site = site_of(repo)
        sizes.append((len(site), len(site["index.html"]), len(site[routine_page(names[0])])))
    assert sizes[0] == sizes[1]
    assert all(routine_page(name).encode() in site["index.html"] for name in names)


def test_a_huge_run_has_a_small_page_that_keeps_its_last_steps(repo):
    entry = run_at("x", NOW - DAY, bullets=("b" * 1_000_000,) * 5)
    timeline = [{"at_s": number, "kind": "tool", "tool": f"step-{number}"} for number in range(2000)]
    write_runs(repo, [entry], {entry.run_id: {"response": "r" * 200_000, "timeline": timeline}})
    page = site_of(repo)[run_page(entry.run_id)]
    assert len(page) < 150_000 and b"step-1999" in page and b"1,800 steps in between" in page


def test_an_old_run_is_not_listed_but_can_be_served(repo):
    runs = [run_at("x", NOW - back * DAY) for back in range(310, 0, -1)]
    write_runs(repo, runs)
    oldest = run_page(runs[0].run_id)
    assert oldest not in site_of(repo)
    site = ServedSite(FleetView.open(project_at(repo)), load_transcript=None)
    assert oldest.encode() in site["history/x.11.html"] and site.get("history/x.12.html") is None
    assert runs[0].run_id.encode() in site[oldest]
    for path in ("runs/20260101T000000Z-0000000000.html", "runs/x.html", "../site.py", runs[0].run_id):
        assert site.get(path) is None


def test_odd_names_from_other_tools_get_pages_of_their_own_inside_the_folder(repo, tmp_path):
    names = ["a/b", "a.b", "a b", "日報"]
    lines = [line("2026-06-18T08:00:00Z", name, run_id=f"../../{name}") for name in names]
    repo.write("data/routine-digests.jsonl", "".join(lines))
    write_site(site_of(repo), tmp_path / "out")
    assert [len(list(tmp_path.glob(f"out/{kind}/*.html"))) for kind in ("runs", "routines")] == [4, 4]


def test_absurd_figures_and_dates_break_no_page(repo):
    repo.add_routine("x", schedule="@hourly")
    absurd = {"cost_usd": 10**400, "duration_s": 1e308, "occurrence": "9999-12-31T23:59:59Z", "run_id": "a"}
    lines = line("0001-01-01T00:00:00Z", "x") + line("2026-06-18T08:00:00Z", "x", **absurd)
    repo.write("data/routine-digests.jsonl", lines)
    pages = dict(site_of(repo))
    assert b"Nothing has been spent" in pages["index.html"] and run_page("a") in pages


def test_faulty_widgets_are_explained_and_the_rest_of_the_page_stands(repo):
    repo.add_routine("x")
    repo.write(WIDGETS_PATH, '{"widgets": [\n{"type": "stat", "title": "Open"}]}')
    index = site_of(repo)["index.html"].decode()
    assert f"{WIDGETS_PATH}:2: item 1 of widgets needs value" in index and routine_page("x") in index


def test_a_declared_secret_that_reached_the_ledger_stays_off_every_page(repo):
    repo.env["SHOP_LOGIN"] = secret = "open<sesame>"
    repo.add_routine("x", secrets=["SHOP_LOGIN"])
    entry = run_at("x", NOW - DAY, bullets=(f"Signed in with {secret}",))
    write_runs(repo, [entry], {entry.run_id: {"response": secret}})
    everything = b"".join(site_of(repo).values())
    assert b"sesame" not in everything and b"Signed in with [REDACTED]" in everything


def test_an_empty_repository_says_how_to_begin(repo):
    assert re.search(
        r"<h1>No routines yet: <code>routine new",
        Site(FleetView.open(project_at(repo)))["index.html"].decode(),
    )


def test_writing_again_removes_only_its_own_old_pages(tmp_path):
    write_site({"index.html": b"1", "runs/old.html": b""}, tmp_path)
    for path in ("runs/mine.html", "CNAME"):
        (tmp_path / path).touch()
    manifest = json.loads((tmp_path / MANIFEST).read_text())
    (tmp_path / MANIFEST).write_text(json.dumps(manifest | {"files": [*manifest["files"], "runs/../CNAME"]}))
    write_site({"index.html": b"2"}, tmp_path)
    assert {file.name for file in tmp_path.rglob("*")} == {
        MANIFEST,
        "index.html",
        "runs",
        "mine.html",
        "CNAME",
    }


def test_someone_elses_index_is_never_overwritten(tmp_path):
    (tmp_path / "index.html").write_text("The project's home page")
    with pytest.raises(RunnerError, match="not the dashboard's"):
        write_site({"style.css": b"", "index.html": b""}, tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["The project's home page"]
