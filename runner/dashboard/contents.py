"""Renders what a run wrote, for its page: its response, and its reports and images as it left them."""

import base64
import posixpath
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from markupsafe import Markup

from runner.dashboard.file_versions import FileVersions
from runner.dashboard.markdown import as_html, as_preformatted
from runner.git import lfs
from runner.git.files import CommitFiles
from runner.git.repository import GitError
from runner.markup.file_links import link_target
from runner.redact import Redactor
from runner.text import decode_file
from runner.views.run import Run

MAX_FILES_LISTED = 50
MAX_REPORTS = 10
MAX_REPORT_LENGTH = 100_000
MAX_PAGE_TEXT_LENGTH = 200_000
MAX_PAGE_IMAGE_BYTES = 3_000_000
_MAX_REPORT_BYTES = 2_000_000

_MARKDOWN = (".md", ".markdown")
_PLAIN_TEXT = (".txt",)
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg")
# A browser runs no script in an SVG that is shown as an image, and loads nothing for it.
_SVG = "image/svg+xml"
_IMAGE_STARTS = {
    "image/png": re.compile(rb"\x89PNG"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    _SVG: re.compile(rb".{0,2000}?<svg[\s>]", re.DOTALL),
}

FileUrl = Callable[[str | None, str], str | None]


class PageContent(NamedTuple):
    """A response, a report or an image, ready for the page."""

    html: Markup
    is_cut: bool = False


class ListedFile(NamedTuple):
    """One of a run's files."""

    path: str
    label: str
    anchor: str
    commit: str | None  # This holds the file as the run left it. It is None if no such commit was found.
    url: str | None  # This is its address on GitHub. With no `commit`, it leads to today's version.


class RunContents:
    """What one run's page shows. Without `with_files`, that includes no file's content.

    `file_url` gives the address of a path at a commit, or on the branch if the commit is None.
    """

    def __init__(
        self, run: Run, versions: FileVersions, redactor: Redactor, file_url: FileUrl, *, with_files: bool
    ) -> None:
        self._run = run
        self._versions = versions
        self._redactor = redactor
        self._file_url = file_url
        self._with_files = with_files
        self._blobs = {item["path"]: str(item.get("blob")) for item in run.entry.all_artifacts(run.record)}
        self._text_room = MAX_PAGE_TEXT_LENGTH
        self._image_room = MAX_PAGE_IMAGE_BYTES
        self._embedded: set[str] = set()

    @cached_property
    def files(self) -> dict[str, ListedFile]:
        paths = self._run.files[:MAX_FILES_LISTED]
        return {path: self._listed(path, f"file-{number}") for number, path in enumerate(paths, start=1)}

    def response(self) -> PageContent | None:
        text = self._run.response
        return self._document(text, _Links(self, folder=""), breaks=True) if text else None

    def reports(self, memory_folder: str) -> dict[str, PageContent]:
        """Return the reports by path, and after them the images that no text has shown."""
        texts = [path for path in self._readable if not path.startswith(f"{memory_folder}/")]
        reports = {path: self._report(path) for path in texts[:MAX_REPORTS]}
        for path in self.files:
            if path.lower().endswith(_IMAGES) and path not in self._embedded:
                address = self.embed(path)
                reports[path] = (
                    PageContent(Markup('<img src="{}" alt="">').format(address)) if address else None
                )
        return {path: document for path, document in reports.items() if document}

    def find(self, address: str, folder: str) -> str | None:
        """Return the path of the file that a relative address names, in a text that is in `folder`."""
        target = link_target(address)
        if target is None:
            return None
        return next((path for path in self._meanings(target, folder) if self._holder(path)), None)

    def link(self, path: str) -> str | None:
        if self._with_files and path in self._readable[:MAX_REPORTS]:
            return f"#{self.files[path].anchor}"
        return self._listed(path, anchor="").url

    def embed(self, path: str) -> str | None:
        """Return an image as a `data:` address, or None if it is no image or the page has no room for it."""
        content = self._read(path, self._image_room) if path.lower().endswith(_IMAGES) else None
        media_type = next(
            (name for name, start in _IMAGE_STARTS.items() if start.match(content or b"")), None
        )
        if not (content and media_type):
            return None
        self._image_room -= len(content)
        self._embedded.add(path)
        if media_type == _SVG:
            content = self._redactor.credentials(decode_file(content, "replace")).encode()
        return f"data:{media_type};base64,{base64.b64encode(content).decode()}"

    @cached_property
    def _readable(self) -> list[str]:
        return [path for path in self.files if path.lower().endswith(_MARKDOWN + _PLAIN_TEXT)]

    def _meanings(self, target: str, folder: str) -> Iterator[str]:
        yield posixpath.normpath(posixpath.join(folder, target))
        # A response often names a file by its last part, and a red run's files are under another folder.
        yield from (path for path in self.files if path.endswith(f"/{target}"))
        yield target

    def _holder(self, path: str) -> CommitFiles | None:
        return self._versions.holder(self._run.entry, path, self._blobs.get(path))

    def _listed(self, path: str, anchor: str) -> ListedFile:
        holder = self._holder(path)
        commit = holder.commit if holder else None
        label = f"{path.partition('.files/')[2]} (set aside)" if self._run.is_set_aside(path) else path
        return ListedFile(path, label, anchor, commit, self._file_url(commit, path))

    def _read(self, path: str, max_bytes: int) -> bytes | None:
        holder = self._holder(path) if self._with_files else None
        try:
            content = holder.read(path, max_bytes) if holder else None
        except GitError:  # It is too large, or a partial clone cannot fetch it.
            return None
        return None if content is None or lfs.is_pointer(content) else content

    def _report(self, path: str) -> PageContent | None:
        content = self._read(path, _MAX_REPORT_BYTES) if self._text_room else None
        # A file that a Git filter has encrypted is binary.
        if content is None or b"\0" in content:
            return None
        is_markdown = path.lower().endswith(_MARKDOWN)
        links = _Links(self, posixpath.dirname(path)) if is_markdown else None
        return self._document(decode_file(content, "replace"), links, breaks=False)

    def _document(self, source: str, links: "_Links | None", *, breaks: bool) -> PageContent:
        """Render Markdown, or plain text if there are no `links`. Masking comes first, to cut no secret."""
        whole = self._redactor.shown(source)
        text = whole[: min(MAX_REPORT_LENGTH, self._text_room)]
        self._text_room -= len(text)
        html = as_html(text, links, self._redactor.shown, breaks=breaks) if links else as_preformatted(text)
        return PageContent(html, is_cut=len(text) < len(whole))


class _Links(NamedTuple):
    """The files that a text in `folder` links to."""

    contents: RunContents
    folder: str

    def link(self, address: str) -> str | None:
        path = self.contents.find(address, self.folder)
        return self.contents.link(path) if path else None

    def image(self, address: str) -> str | None:
        path = self.contents.find(address, self.folder)
        return self.contents.embed(path) if path else None
