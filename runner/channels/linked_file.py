"""A published file that a post links to, as the channels see it."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from runner.clock import Deadline
from runner.markup.file_links import FileLink

# These could end a header, pose as markup, or turn a name's ending around.
_UNSAFE_IN_NAME = re.compile(r'[\x00-\x1f\x7f-\x9f"\\<>?*|:\u2028-\u202e\u2066-\u2069\ud800-\udfff]')
_MAX_NAME_LENGTH = 120
_PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif")


@dataclass(frozen=True)
class LinkedFile:
    """One file, as the commit that landed its run holds it."""

    path: str
    size: int
    targets: Sequence[str]  # The response's links name the file by these paths.
    commit: str
    url: str | None  # This is None if the remote has no known website.
    # This returns the content or raises ServiceError. It is None for a file that may only be linked.
    read: Callable[[Deadline], bytes] | None

    @property
    def name(self) -> str:
        """The name to upload the file under. A long one loses its start, so that its type stays known."""
        return _UNSAFE_IN_NAME.sub("_", self.path.rpartition("/")[2])[-_MAX_NAME_LENGTH:]

    @property
    def media_type(self) -> str:
        import mimetypes  # Only an upload needs it.

        media_type, compression = mimetypes.guess_type(self.name)
        # Mail may not encode a message as it does other files, so a saved mail goes as plain bytes.
        if not media_type or compression or media_type.startswith(("message/", "multipart/")):
            return "application/octet-stream"
        return media_type

    @property
    def is_picture(self) -> bool:
        """Whether mail programs and chats can show the file in place."""
        return self.media_type in _PICTURE_TYPES

    def content(self, deadline: Deadline) -> bytes:
        assert self.read, "only a file that can be read is uploaded"
        return self.read(deadline)

    def as_link(self, *, plain: bool) -> FileLink:
        """Return how to show the file if it is not uploaded. A plain post never names the repository."""
        if plain:
            return FileLink(self.name)
        command = shlex.join(["git", "show", f"{self.commit[:12]}:{self.path}"])
        return FileLink(self.name, self.url, command)
