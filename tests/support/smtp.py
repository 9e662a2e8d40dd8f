"""A real SMTP server on loopback, which demands TLS and a login."""

import email
import email.policy
import socket
import ssl
import subprocess

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

USER, PASSWORD = "reports", "dummy p@ssword"


class MailServer:
    """Each message uses up one of `replies`, if there are any. It knows no address that starts "nobody"."""

    def __init__(self, folder, *replies, implicit_tls=False, tls=True, max_bytes=20 * 10**6):
        self.replies = list(replies)
        self.mails = []
        self.greylisted = set()  # Each of these addresses is put off once.
        self.hang_ups = 0  # That many connections are dropped at their first recipient.
        self.recipients = []
        self.certificate, key = folder / "smtp.crt", folder / "smtp.key"
        options = "-x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=loopback"
        names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", self.certificate, "-keyout", key]
        subprocess.run(["openssl", "req", *options.split(), *names], check=True, capture_output=True)
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self.certificate, key)
        security = {"tls_context": context, "require_starttls": True} if tls else {}
        if implicit_tls:  # aiosmtpd sees only STARTTLS as TLS.
            security = {"ssl_context": context, "auth_require_tls": False}
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._scheme = "smtps" if implicit_tls else "smtp"
        self._controller = Controller(
            self,
            "127.0.0.1",
            self.port,
            ready_timeout=60,
            authenticator=self._login,
            data_size_limit=max_bytes,
            **security,
        )

    @property
    def env(self):
        return {
            "SMTP_URL": f"{self._scheme}://{USER}:dummy%20p%40ssword@127.0.0.1:{self.port}",
            "EMAIL_FROM": "Routines <routines@example.com>",
            "EMAIL_TO": "team@example.com",
            "SSL_CERT_FILE": str(self.certificate),
        }

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    def _login(self, server, session, envelope, mechanism, data):
        return AuthResult(
            success=(data.login, data.password) == (USER.encode(), PASSWORD.encode()), handled=False
        )

    async def handle_RCPT(self, server, session, envelope, address, options):
        if not session.authenticated:
            return "530 Authentication required"
        if address.startswith("nobody"):
            return "550 No such user"
        if self.hang_ups:
            self.hang_ups -= 1
            server.transport.abort()
        if address in self.greylisted:
            self.greylisted.remove(address)
            return "450 Try again later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.replies:
            return self.replies.pop(0)
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        self.recipients.append(envelope.rcpt_tos)
        return "250 OK"
