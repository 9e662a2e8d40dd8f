"""The dashboard in real Chromium."""

import json
import re
from datetime import timedelta

import pytest

from runner.dashboard.folder import write_site
from runner.dashboard.site import Site
from runner.routine.widgets import WIDGETS_PATH
from runner.views.fleet_view import FleetView
from tests.support.browser import DESKTOP, PHONE, visit
from tests.support.machines import push_at
from tests.support.repos import Origin
from tests.support.sample_fleet import HEALTH, NOW, UNMET, make_sample_fleet, project_at, run_at, write_runs

pytestmark = pytest.mark.needs("chromium")

MARKUP = '<img src=x onerror=alert(1)>"><b>**bold**</b>\x1b[31m{{7*7}}\u202e'
AS_TEXT = r'<img src=x onerror=alert(1)>"><b>**bold**</b>\x1b[31m{{7*7}}\u202e'
FITS = "document.documentElement.scrollWidth <= innerWidth"
# The lowest WCAG contrast ratio of any text against what is behind it.
LEAST_CONTRAST = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((part) => part / 255)
    .map((part) => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4)
    .reduce((sum, part, at) => sum + part * [0.2126, 0.7152, 0.0722][at], 0.05);
  const behind = (node) => getComputedStyle(node).backgroundColor.replace("rgba(0, 0, 0, 0)", "")
    || behind(node.parentElement);
  const worded = [...document.body.querySelectorAll(":not(svg *)")]
    .filter((node) => [...node.childNodes].some((child) => child.nodeType == 3 && child.data.trim()));
  return Math.min(...worded.map((node) => light(getComputedStyle(node).color) / light(behind(node)))
    .map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    clone = Origin(folder).first_clone
    make_sample_fleet(clone)
    write_site(Site(FleetView.open(project_at(clone))), folder / "site")
    return folder / "site"


def follow(page, link):
    with page.expect_navigation():
        link.click()


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_the_cause_of_a_failure_is_one_click_away_on_a_page_that_fits(browser, site, viewport, scheme):
    def check_the_look():
        red = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
        assert (int(red) < 128) == (scheme == "dark")
        assert page.evaluate(FITS) and page.evaluate(LEAST_CONTRAST) >= 4.5

    with visit(browser, site, NOW, viewport, color_scheme=scheme) as page:
        check_the_look()
        assert page.inner_text("h1") == "7 of 14 routines need attention"
        follow(page, page.locator("#attention li", has_text="dependency-watch").get_by_text("See the run"))
        check_the_look()
        for words in (UNMET, "It claimed green", "never wrote one", "Neither is urgent", "denied"):
            assert words in page.inner_text("main")
        follow(page, page.locator("nav span a"))
        check_the_look()
        assert page.locator(".plot").count() == 2


def test_every_state_is_named_in_words_with_no_script(browser, site):
    with visit(browser, site, NOW, java_script_enabled=False) as page:
        names, states = (page.locator(f".routine {part}").all_inner_texts() for part in ("h3", ".badge"))
        assert dict(zip(map(str.strip, names), states, strict=True)) == HEALTH | {"daily-plan": "unposted"}
        silent = page.locator(".routine", has_text="backup-check")
        assert silent.locator(".bullets li").count() == 3 and "Next in 17 h" in silent.inner_text()
        assert silent.locator(".slot").last.get_attribute("title") == "18 Jun 2026, 04:00 UTC: did not run"
        assert page.locator("#cost .plot text", has_text="cap").all_text_contents() == [
            "cap $4.00",
            "cap $80.00",
        ]
        assert page.locator(".widget").count() == 4


def test_no_two_kinds_of_slot_differ_only_in_colour(browser, site):
    shapes = """(slots) => slots.map((slot) => getComputedStyle(slot))
        .map((look) => [look.height, look.borderTopStyle, look.backgroundImage == "none"].join())"""
    with visit(browser, site, NOW) as page:
        found = page.locator(".legend .slot").evaluate_all(shapes)
        assert len(set(found)) == len(found) == 7


def test_the_filter_narrows_the_routines_and_back_keeps_it(browser, site):
    def shown():
        return [name.strip() for name in page.locator(".routine:visible h3").all_inner_texts()]

    with visit(browser, site, NOW) as page:
        page.fill("#filter", "red")
        assert shown() == list(HEALTH)[:5]
        page.fill("#filter", "figured")
        assert shown() == [] and page.is_visible("#no-match")
        page.fill("#filter", "Watch paused")
        follow(page, page.locator(".routine:visible h3 a"))
        page.go_back()
        assert (page.input_value("#filter"), shown()) == ("Watch paused", ["pricing-watch"])
        assert not page.is_visible("#no-match")


def test_a_phones_first_screen_has_the_problems_in_plain_words(browser, site):
    with visit(browser, site, NOW, PHONE) as page:
        assert page.locator("#attention li").nth(1).bounding_box()["y"] < PHONE["height"]
        badges = page.locator(".badges :is(.red, .amber)").all_inner_texts()
        assert sum(int(badge.split()[0]) for badge in badges) == int(page.inner_text("h1").split()[0])
        assert "it did not run at" in page.inner_text("#attention")
        assert not re.search(r"`|\dT\d", page.inner_text("main"))


def test_history_is_in_the_readers_time_zone_with_rows_for_what_has_no_line(browser, site):
    with visit(browser, site, NOW, timezone_id="Pacific/Pago_Pago") as page:
        assert page.inner_text("#built") == "17 Jun 2026, 23:20 GMT-11"
        assert "did not run at 17 Jun 2026, 17:00" in page.inner_text("#attention")
        page.goto((site / "routines/backup-check.html").as_uri())
        assert "4 fires, from 14 Jun 2026, 17:00 to 17 Jun 2026, 17:00, did not run" in page.inner_text(
            ".runs"
        )
        last_slot = page.locator(".strip .slot").last
        assert last_slot.get_attribute("title") == "17 Jun 2026, 17:00 GMT-11: did not run"
        page.goto((site / "routines/issue-triage.html").as_uri())
        assert page.locator(".runs .badge").all_inner_texts()[:2] == ["queued", "running"]
        follow(page, page.get_by_text("Older"))
        assert page.inner_text("#history h2") == "History, page 2" and "UTC" not in page.inner_text(".runs")


@pytest.mark.parametrize(("days", "warns"), [(0, False), (3, True)])
def test_a_page_that_is_no_longer_rebuilt_says_so(browser, site, days, warns):
    with visit(browser, site, NOW + timedelta(days=days)) as page:
        assert ("built 3 days ago" in page.inner_text("main")) == warns
        assert (
            "Last run 3 days ago" in page.locator(".routine", has_text="docs-check").inner_text()
        ) == warns


def test_every_link_leads_to_a_page(site):
    for file in site.rglob("*.html"):
        for target in re.findall(r'(?:href|src)="(?!https://|data:|#)([^"#]+)', file.read_text()):
            assert (file.parent / target).is_file(), f"{file.name} links to {target}"


def test_markup_and_escapes_stay_text_and_a_link_is_never_a_script(browser, repo, tmp_path):
    links = ["javascript:alert(1)", " JaVa\tScript:alert(1)//https://a", "data:text/html,x", "//example.com"]
    repo.add_routine("x", title=MARKUP, description="w" * 500, color='red" onload="alert(1)')
    said = {"status": "red", "bullets": (MARKUP, "w" * 220), "model": MARKUP, "detail": MARKUP}
    runs = [run_at("x", NOW - timedelta(hours=n), link=link, **said) for n, link in enumerate(links, 1)]
    record = {"response": MARKUP, "reasons": [MARKUP], "timeline": [{"tool": MARKUP, "path": "w" * 500}]}
    write_runs(repo, runs, dict.fromkeys((run.run_id for run in runs), record))
    widgets = [
        {"type": "stat", "title": MARKUP, "value": MARKUP, "note": MARKUP},
        {"type": "list", "title": "List", "items": [MARKUP, {"text": MARKUP}]},
        {"type": "table", "title": "Table", "columns": [MARKUP], "rows": [[MARKUP, "w" * 120]]},
        {"type": "text", "title": "Text", "text": MARKUP, "link": 'https://example.com/"><b>'},
    ]
    repo.write(WIDGETS_PATH, json.dumps({"widgets": widgets}))
    push_at(repo, NOW)
    write_site(Site(FleetView.open(project_at(repo))), out := tmp_path / "site")

    with visit(browser, out, NOW, PHONE) as page:
        assert page.inner_text("#widgets").count(AS_TEXT) == 8
        for file in out.rglob("*.html"):
            page.goto(file.as_uri())
            assert AS_TEXT in page.inner_text("main") and page.evaluate(FITS)
            assert not page.locator("img, b, [onload], [onerror]").count()
            assert set(page.evaluate("[...document.links].map((a) => a.protocol)")) <= {"file:", "https:"}
            assert page.locator("a.out").count() == (file.name == "index.html")
