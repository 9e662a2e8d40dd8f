"""What a run's page shows, for runs that the real commands made."""

import base64
import json
import re

import pytest

from runner.dashboard import contents, site
from runner.dashboard.paths import run_page
from runner.project import Project
from runner.views.fleet_view import FleetView
from tests.support.browser import PHONE, visit
from tests.support.media_files import picture
from tests.support.messages_api import MessagesApi, finish, use
from tests.support.repos import BULLETS, GREEN_COMMAND, Origin
from tests.support.sample_fleet import NOW

pytestmark = pytest.mark.slow

SVG = """<svg xmlns="http://www.w3.org/2000/svg" width="40" height="20" onload="alert(1)">
<script>alert(2)</script><image href="http://127.0.0.1:9/in-svg.png"/><rect width="9" height="9"/></svg>"""
MARKUP = """
<script>alert(3)</script> <img src=x onerror=alert(4)> <svg onload=alert(5)></svg>
[click](javascript:alert(6)) ![tracker](http://127.0.0.1:9/pixel.png) ![drawing](drawing.svg)
![private](../../untracked.png) ![outside](../../../../etc/passwd) [the notes](notes.txt)
"""
COPY = f"mkdir -p reports/plan && cp source/* reports/plan/ && {GREEN_COMMAND}"


def run(repo, name, **options):
    return json.loads(repo.routine("run", name, "--json", **options).stdout)["run_id"]


def write_site(clone, *options, env=None):
    """Return a function that gives a run's page."""
    clone.routine("dashboard", "--out", "../site", *options, env=env, expect=0)
    return lambda run_id: (clone.path / "../site" / run_page(run_id)).read_text()


def embedded(content):
    return base64.b64encode(content).decode()


@pytest.fixture(scope="module")
def plans(tmp_path_factory):
    """Three runs that wrote the same paths. The second left the chart as it was."""
    origin = Origin(tmp_path_factory.mktemp("plans"))
    repo = origin.first_clone
    repo.add_routine("plan", command=COPY)
    repo.write("source/drawing.svg", SVG)
    repo.write("source/notes.txt", "<b>plain</b>")
    runs = []
    for day, width in (("Monday", 900), ("Tuesday", 900), ("Friday", 50)):
        repo.write("source/plan.md", f"\ufeff# {day}\r\n\r\n![chart](chart.png)\r\n{MARKUP}")
        repo.write("source/chart.png", picture(size=(width, 40)))
        repo.push()
        runs.append((run(repo, "plan"), origin.git("rev-parse", "main")))
    repo.write("untracked.png", picture())
    return origin, repo, runs


@pytest.mark.parametrize("clone_options", [(), ("--depth=1",)], ids=["whole", "shallow"])
def test_a_report_and_its_image_are_as_that_run_left_them(plans, clone_options):
    origin, _, runs = plans
    page_of = write_site(origin.clone(*clone_options), env={"GITHUB_REPOSITORY": "acme/ops"})
    for (run_id, commit), day, width in zip(
        runs, ("Monday", "Tuesday", "Friday"), (900, 900, 50), strict=True
    ):
        page = page_of(run_id)
        assert re.findall(r'<h3 dir="auto">(\w+)</h3>', page) == [day]
        assert page.count(embedded(picture(size=(width, 40)))) == 1
        assert f'href="https://github.com/acme/ops/blob/{commit}/reports/plan/plan.md"' in page


@pytest.mark.needs("chromium")
def test_markup_in_a_report_is_inert_and_its_images_load(plans, browser):
    _, repo, runs = plans
    write_site(repo)
    folder = (repo.path / "../site").resolve()
    with visit(browser, folder, NOW, PHONE) as page:
        page.goto((folder / run_page(runs[0][0])).as_uri())
        page.get_by_text("reports/plan/plan.md").last.click()
        images = page.evaluate("[...document.images].map((image) => [image.alt, image.naturalWidth])")
        assert images == [["chart", 900], ["drawing", 40]]
        for text in ("<script>alert(3)</script>", "[click](javascript:", "image: tracker"):
            assert text in page.inner_text("main")
        assert not page.locator("main :is(script, svg, b, [onerror], [href^=java])").count()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.get_by_text("the notes").click()
        assert page.inner_text(":target") == "<b>plain</b>" and page.is_visible(":target")


def test_no_files_names_the_files_and_shows_none(plans):
    _, repo, runs = plans
    page = write_site(repo, "--no-files")(runs[0][0])
    assert "reports/plan/plan.md" in page and "Monday" not in page and "base64" not in page


def test_past_the_limits_the_newest_runs_keep_their_reports(plans, monkeypatch):
    _, repo, runs = plans
    monkeypatch.setattr(site, "MAX_WHOLE_PAGES_BYTES", 1)
    monkeypatch.setattr(contents, "MAX_PAGE_IMAGE_BYTES", 20)
    monkeypatch.setattr(contents, "MAX_REPORT_LENGTH", 40)
    pages = dict(site.Site(FleetView.open(Project.local(repo.path, repo.env))))
    monday, tuesday, friday = (pages[run_page(run_id)].decode() for run_id, _ in runs)
    assert "Friday" in friday and "base64" not in friday
    assert f"git show {runs[2][1][:12]}:reports/plan/plan.md</code> has the rest" in friday
    assert "Tuesday" not in tuesday and "Monday" not in monday and "To keep the site small" in monday


def test_a_report_that_was_emitted_is_found_after_it_was_overwritten(repo, origin):
    bullets = [word for bullet in BULLETS for word in ("--bullet", bullet)]
    for day in ("Monday", "Friday"):
        repo.write("plan.md", f"# {day}")
        options = ("--routine", "x", "--status", "green", *bullets, "--detail", "plan.md")
        repo.run("routine-digest", "emit", *options, expect=0)
    page_of = write_site(repo)
    assert [re.findall(r'auto">(\w+)</h3>', page_of(line["run_id"])) for line in origin.lines()] == [
        ["Monday"],
        ["Friday"],
    ]


def test_a_red_run_shows_its_failed_calls_error_its_draft_and_the_next_steps(repo):
    repo.add_routine("plan", expect=["reports/plan/final.md"])
    repo.push()
    replies = [
        use("Read", file_path="missing.md"),
        use("Write", file_path="reports/plan/draft.md", content="## Half a plan"),
        finish("red", response="I got **stuck**. See [my draft](draft.md)."),
    ]
    with MessagesApi(replies) as api:
        run_id = run(repo, "plan", env=api.env)
    page = write_site(repo)(run_id)
    assert re.search(r'<tr class="printed">.*missing\.md', page)
    assert "<strong>stuck</strong>" in page and re.search(r'<a href="#file-\d".*?>my draft', page)
    assert "reports/plan/draft.md (set aside)</summary>" in page and "Half a plan</h4>" in page
    assert f"<code>routine rerun {run_id}</code>" in page


def test_a_proposals_diff_is_shown_after_its_branch_is_gone(repo, origin):
    edit = "echo '<b>New</b>' > README.md && printf 'a\\0b' > logo.bin"
    repo.add_routine("fix", command=f"{edit} && {GREEN_COMMAND}", propose=True)
    repo.push()
    run_id = run(repo, "fix")
    origin.git("branch", "--delete", "--force", "routine/fix")
    page = write_site(origin.clone())(run_id)
    assert '<span class="red">-# A project</span><span class="green">+&lt;b&gt;New&lt;/b&gt;</span>' in page
    assert "routine/fix" in page and "<span>File logo.bin</span><span>(binary)</span>" in page
    assert "A project" not in write_site(repo, "--no-files")(run_id)
