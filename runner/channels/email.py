"""Sends a post as an email over SMTP, always with TLS and a checked certificate."""

import hashlib
import smtplib
import ssl
from collections.abc import Iterator, Sequence
from contextlib import closing
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, getaddresses, parseaddr
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from runner.channels.base import Channel, PostPart, file_links
from runner.channels.linked_file import LinkedFile
from runner.channels.message import Message
from runner.clock import Deadline
from runner.network.failure import RecipientsDeferred, RecipientsRejected, ServiceError, TimedCall

_IMPLICIT_TLS_PORT = 465
_STARTTLS_PORT = 587
_TOO_LARGE = 552


class SmtpServer(NamedTuple):
    host: str
    port: int
    implicit_tls: bool
    username: str
    password: str


class _SmtpSession(smtplib.SMTP):
    """Notes when the SMTP command DATA starts. Until then the server has no mail, so a retry is safe."""

    call: TimedCall

    def data(self, msg: Any) -> tuple[int, bytes]:
        self.call.mark_started()
        return super().data(msg)


class _TlsSession(_SmtpSession, smtplib.SMTP_SSL):
    """This session uses TLS from the first byte, and not STARTTLS."""


class Email(Channel):
    markup = "EmailText"
    threads_can_vanish = False
    shows_title = True
    # This limits all of a mail's files together. Encoded, they stay under the 20 MB that most servers take.
    max_upload_bytes = 14 * 10**6

    @cached_property
    def server(self) -> SmtpServer:
        """The server that the URL or the separate settings name. A URL that is not SMTP raises ValueError."""
        if "url" in self.settings:
            url = urlsplit(self.settings["url"])
            if url.scheme not in ("smtp", "smtps") or not url.hostname:
                raise ValueError
            host = url.hostname
            port = url.port
            tls = url.scheme == "smtps"
            username = unquote(url.username or "")
            password = unquote(url.password or "")
        else:
            host = self.settings["host"]
            port = self.settings.get("port")
            tls = self.settings.get("security") == "tls"
            username = self.settings.get("username", "")
            password = self.settings.get("password", "")
        if not port:
            port = _IMPLICIT_TLS_PORT if tls else _STARTTLS_PORT
        implicit_tls = tls or port == _IMPLICIT_TLS_PORT
        return SmtpServer(host, port, implicit_tls, username, password)

    @property
    def recipients(self) -> list[str]:
        to = self.settings["to"]
        return [address for _, address in getaddresses([to] if isinstance(to, str) else to)]

    def check_settings(self) -> Iterator[str]:
        try:
            if not (self.server.username + self.server.password).isascii():
                yield "the SMTP user name and password must be ASCII"
        except ValueError:
            source = self.source_of("url")
            yield f"{source} must look like smtp://USER@HOST:587, with any password URL-encoded"
        _, sender = parseaddr(self.settings["from"])
        for setting, addresses in (("from", [sender]), ("to", self.recipients)):
            is_printable = "".join(self.list_setting(setting)).isprintable()
            if not addresses or not all("@" in address for address in addresses) or not is_printable:
                yield f"{self.source_of(setting)} is not an email address"

    def secrets(self) -> list[str]:
        return [*super().secrets(), self.server.password]

    def files_to_upload(self, message: Message) -> list[LinkedFile]:
        files = []
        room = self.max_upload_bytes
        for file in super().files_to_upload(message):
            if file.size <= room:
                files.append(file)
                room -= file.size
        return files

    def post_parts(self, message: Message) -> list[PostPart]:
        """Return a single part, since a mail holds its files. Its text is written as it is sent."""
        return [PostPart(message, 0, "", files=self.files_to_upload(message))]

    def upload(self, part: PostPart, deadline: Deadline) -> str | None:
        return self.send(part, deadline)

    def send(self, part: PostPart, deadline: Deadline) -> str | None:
        mail = self._with_headers(part)
        self._add_body(mail, part.message, part.files, deadline)
        call = TimedCall(self.server.host, deadline)
        try:
            call.run(lambda: self._submit(mail, call, deadline))
        except (smtplib.SMTPResponseException, smtplib.SMTPRecipientsRefused) as error:
            raise self._refusal(error, call) from None
        except (smtplib.SMTPNotSupportedError, ssl.SSLCertVerificationError, UnicodeError) as error:
            remedy = "Check the server's name, port and certificate"
            raise ServiceError(f"{remedy} ({self.server.host}: {error})", "permanent") from None
        except OSError as error:
            raise call.failure(error) from None
        return part.thread or str(mail["Message-ID"])

    def _with_headers(self, part: PostPart) -> EmailMessage:
        message = part.message
        mail = EmailMessage(SMTP.clone(cte_type="7bit"))
        mail["From"] = self.settings["from"]
        mail["To"] = ", ".join(self.recipients)
        # The library would decode a MIME "=?...?=" sequence in the title, and that could hide a line break.
        mail["Subject"] = message.title().replace("=?", "= ?")
        mail["Date"] = formatdate(usegmt=True)
        mail["Message-ID"] = f"<{_stable_id(message.id)}>"
        mail["Auto-Submitted"] = "auto-generated"
        if part.thread:
            mail["In-Reply-To"] = mail["References"] = part.thread
        return mail

    def _add_body(
        self, mail: EmailMessage, message: Message, files: Sequence[LinkedFile], deadline: Deadline
    ) -> None:
        """Add the text, the HTML with the images that it shows in place, and the other files."""
        from runner.markup.services import to_html  # The Markdown parser is slow to load.

        content_ids = {file.path: _stable_id(f"{message.id}/{file.path}") for file in files}
        links = file_links(message, uploaded=files)
        for file in files:
            if file.is_picture:
                for target in file.targets:
                    links[target] = links[target]._replace(embed_url=f"cid:{content_ids[file.path]}")
        markdown = message.markdown(with_title=False)
        html = to_html(markdown, links)
        mail.set_content(self.renderer(links)(markdown))
        mail.add_alternative(html, subtype="html")
        html_part = mail.get_body(["html"])
        assert isinstance(html_part, EmailMessage)
        for file in files:
            content = file.content(deadline)
            maintype, subtype = file.media_type.split("/")
            content_id = content_ids[file.path]
            if f'src="cid:{content_id}"' in html:
                html_part.add_related(
                    content,
                    maintype,
                    subtype,
                    filename=file.name,
                    cid=f"<{content_id}>",
                    disposition="inline",
                )
            else:
                mail.add_attachment(content, maintype, subtype, filename=file.name)

    def _submit(self, mail: EmailMessage, call: TimedCall, deadline: Deadline) -> None:
        host, port, implicit_tls, username, password = self.server
        tls = ssl.create_default_context(cafile=self.env.get("SSL_CERT_FILE") or None)
        timeout = deadline.remaining() + 1
        session: _SmtpSession
        if implicit_tls:
            session = _TlsSession(host, port, timeout=timeout, context=tls)
        else:
            session = _SmtpSession(host, port, timeout=timeout)
        with closing(session):
            if not implicit_tls:
                session.starttls(context=tls)
            if username:
                session.login(username, password)
            session.call = call
            refused = session.send_message(mail, to_addrs=self.recipients)
        if refused and all(code < 500 for code, _ in refused.values()):
            raise RecipientsDeferred(f"{host} cannot take mail for {', '.join(refused)} yet", list(refused))
        if refused:
            raise RecipientsRejected(f"Mend `to`: {host} refused {', '.join(refused)}")

    def _refusal(
        self, error: smtplib.SMTPResponseException | smtplib.SMTPRecipientsRefused, call: TimedCall
    ) -> ServiceError:
        if isinstance(error, smtplib.SMTPRecipientsRefused):
            code, reason = min(error.recipients.values())
            remedy = "Mend `to`"
        else:
            code = error.smtp_code
            reason = error.smtp_error.encode() if isinstance(error.smtp_error, str) else error.smtp_error
            is_login = isinstance(error, smtplib.SMTPAuthenticationError)
            remedy = "Check the SMTP user name and password" if is_login else "Check `from`"
            if code == _TOO_LARGE:
                remedy = "Check the server's limits on a mail's size and files"
        answer = f"{self.server.host} answered {code}: {reason.decode(errors='replace')}"
        if not 400 <= code < 600:  # It is not an SMTP refusal.
            return call.failure(answer)
        if code < 500:
            return ServiceError(answer, "temporary")
        return ServiceError(f"{remedy} ({answer})", "permanent")


def _stable_id(seed: str) -> str:
    """Return an id for a mail or one of its images, which is the same on every attempt."""
    return f"{hashlib.sha256(seed.encode()).hexdigest()[:32]}@routine-runner"
