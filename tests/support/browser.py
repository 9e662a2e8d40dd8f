"""Real Chromium, which reaches nothing but the pages that a test gives it."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 360, "height": 740}
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)
        yield browser
        browser.close()


@contextmanager
def visit(browser, folder, now, viewport=DESKTOP, **options):
    """The folder's index. Any request for something else, error or dialog fails the test."""
    context, trouble = browser.new_context(viewport=viewport, **options), []
    context.set_default_timeout(120_000)
    context.route(lambda url: not url.startswith(folder.as_uri()), lambda route: route.abort())
    page = context.new_page()
    page.clock.set_fixed_time(now)
    page.on("request", lambda sent: sent.url.startswith(folder.as_uri()) or trouble.append(sent.url))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.goto((folder / "index.html").as_uri())
    try:
        yield page
    finally:
        context.close()
    assert not trouble
