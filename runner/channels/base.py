"""The base class of every channel.

A channel only shapes a message and sends one part of it. Retries and records are the outbox's job.
"""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import quote, urlsplit

from runner.channels.linked_file import LinkedFile
from runner.channels.message import Message
from runner.channels.spec import ChannelSpec
from runner.clock import Deadline
from runner.markup.file_links import FileLink, FileLinks
from runner.network.failure import ServiceError

MAX_UPLOADS = 10  # A post links to any further files.
_MIN_SECRET_LENGTH = 16  # A shorter piece of a URL is taken for an ordinary word.


@dataclass(frozen=True)
class PostPart:
    """One piece of a message, in the channel's markup and small enough to send in one request."""

    message: Message
    index: int
    text: str
    thread: str | None = None  # This is what `send` returned for the part or post that this one follows.
    tried_since: datetime | None = None  # If this is set, an attempt since then may have stored the part.
    # A part with files goes to `upload`. Its text links to them, and is sent if the service refuses them.
    files: Sequence[LinkedFile] = ()


class Channel(ABC):
    """A place that posts can be sent to. A subclass implements `send` and overrides the values below.

    Every run makes its channels and asks for their problems, so those two steps must stay quick. Import HTTP
    and Markdown libraries only where a post is sent.
    """

    # This is the largest part that the service takes, in UTF-16 units. With None, a message is never split.
    max_part_size: int | None = None
    # This names the class in `markup.services` that writes the service's markup. If none of them fits, add
    # one there or override `renderer`.
    markup = "Markdown"
    # This is true if a part that may have arrived is safe to send again. It is if the service drops a second
    # copy, or if `send` looks for the part first when `tried_since` is set.
    drops_duplicates = False
    # If this is true, all of a routine's posts share one thread, even if it does not ask for `same_chat`.
    reuses_thread = False
    # If this is true, a post that is refused in an old thread is tried in a new one, as the old may be gone.
    threads_can_vanish = True
    # If this is true, the service shows a post's title apart from its text, so the text does not repeat it.
    shows_title = False
    # The service takes files up to this size. A channel that sets it implements `upload`.
    max_upload_bytes = 0

    def __init__(self, spec: ChannelSpec, env: Mapping[str, str], remote_url: str) -> None:
        self.spec = spec
        self.settings = spec.resolved(env)
        self.env = env
        self.remote_url = remote_url

    @abstractmethod
    def send(self, part: PostPart, deadline: Deadline) -> str | None:
        """Send the part once, and return the thread that it is in, if any.

        On failure, raise ServiceError. Its kind decides whether the part is sent again, so it must be
        "unknown" whenever the service may have stored the part. `network/failure.py` explains the kinds.
        """

    def upload(self, part: PostPart, deadline: Deadline) -> str | None:
        """Send the part's files once. In all else this is like `send`."""
        raise NotImplementedError

    @property
    def destination_key(self) -> str:
        """A key for where the channel posts. Threads are stored under it, so new settings start new ones."""
        public = {key: value for key, value in self.settings.items() if key not in self.spec.secret_settings}
        digest = hashlib.sha256(json.dumps([self.spec.type, public], sort_keys=True).encode())
        return f"{self.spec.name}:{digest.hexdigest()[:12]}"

    def problems(self) -> list[str]:
        """Return what would stop this machine from posting. The service is not called."""
        missing = self.spec.missing_variables(self.env)
        if missing:
            return [f"{name} is not set" for name in missing]
        return list(self.check_settings())

    def check_settings(self) -> Iterator[str]:
        """Yield what is wrong with the values of the settings. Every variable is known to be set."""
        if "url" in self.settings and not self.settings["url"].startswith(("https://", "http://")):
            yield f"{self.source_of('url')} must start with https://"

    def secrets(self) -> list[str]:
        """Return the secrets that a service might echo: whole values, and the long pieces of the URL."""
        values = [self.settings.get(key, "") for key in self.spec.secret_settings]
        try:
            url = urlsplit(self.settings.get("url", ""))
        except ValueError:
            return values
        query_values = [pair.partition("=")[2] for pair in url.query.split("&")]
        pieces = [*url.path.split("/"), *query_values]
        return values + [piece for piece in pieces if len(piece) >= _MIN_SECRET_LENGTH]

    def source_of(self, setting: str) -> str:
        """Return what to call a setting in a message: the variable that it came from, or else its key."""
        return str(self.spec.settings.get(f"{setting}Env", setting))

    def list_setting(self, setting: str) -> list[str]:
        """Return the items of a setting that is either a list or a text with commas."""
        value = self.settings.get(setting, ())
        items = value.split(",") if isinstance(value, str) else value
        return [item.strip() for item in items if item.strip()]

    def renderer(self, files: FileLinks | None = None) -> Callable[[str], str]:
        """Return the function that rewrites Markdown in the service's markup."""
        from runner.markup import services  # The Markdown parser is slow to load.

        render: Callable[[str], str] = getattr(services, self.markup)(files).render
        return render

    def parts(self, message: Message) -> list[str]:
        """Return the texts to send, in order. The same message must always give the same texts."""
        from runner.markup.split import split  # The Markdown parser is slow to load.

        render = self.renderer(file_links(message, uploaded=self.files_to_upload(message)))
        markdown = message.markdown(with_title=not self.shows_title)
        if self.max_part_size is None:
            return [render(markdown)]
        return split(markdown, render, self.max_part_size, message.cut_notice)

    def files_to_upload(self, message: Message) -> list[LinkedFile]:
        """Return the files that the service is expected to take. The others are linked."""
        fitting = [file for file in message.files if file.read and 0 < file.size <= self.max_upload_bytes]
        return fitting[:MAX_UPLOADS]

    def post_parts(self, message: Message) -> list[PostPart]:
        """Return all that is sent, in order: the texts, and then a part for each upload."""
        parts = [PostPart(message, index, text) for index, text in enumerate(self.parts(message))]
        render = self.renderer(file_links(message))
        for file in self.files_to_upload(message):
            link = render(f"[](<{quote(file.targets[0])}>)")
            parts.append(PostPart(message, len(parts), link, files=[file]))
        return parts


def file_links(message: Message, uploaded: Sequence[LinkedFile] = ()) -> dict[str, FileLink]:
    """Return how to show each link to a file. One that is uploaded needs only its label."""
    links = {}
    for file in message.files:
        link = FileLink(file.name) if file in uploaded else file.as_link(plain=message.plain)
        links.update(dict.fromkeys(file.targets, link))
    return links


@contextmanager
def before_posting() -> Iterator[None]:
    """Wrap the calls that come before the post itself, and turn an "unknown" failure into a "temporary" one.

    The post has not been sent at that point, so it is safe to try again.
    """
    try:
        yield
    except ServiceError as error:
        if error.kind == "unknown":
            error.kind = "temporary"
        raise
