"""What each type of channel must be told, and the conventional variables that tell it by default."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

# A setting `x` is given in the config, or read from the variable that `xEnv` names.
_GITHUB = {"tokenEnv": "GITHUB_TOKEN"}
_LINEAR = {"tokenEnv": "LINEAR_API_KEY"}
CHANNEL_TYPES: Mapping[str, Mapping[str, str]] = {
    "slack": {"urlEnv": "SLACK_WEBHOOK_URL"},
    "discord": {"urlEnv": "DISCORD_WEBHOOK_URL"},
    "telegram": {"tokenEnv": "TELEGRAM_BOT_TOKEN", "chatIdEnv": "TELEGRAM_CHAT_ID"},
    "linear-comment": _LINEAR,
    "linear-ticket": _LINEAR,
    "github-issue": _GITHUB,
    "github-comment": _GITHUB,
    "email": {"urlEnv": "SMTP_URL", "fromEnv": "EMAIL_FROM", "toEnv": "EMAIL_TO"},
    "webhook": {"urlEnv": "ROUTINE_WEBHOOK_URL", "secretEnv": "ROUTINE_WEBHOOK_SECRET"},
    "apprise": {"urlEnv": "APPRISE_URL"},
}
# The settings that each type reads, without "Env".
_LINEAR_READS = ("token", "apiUrl", "team", "project", "ticketPrefix")
_GITHUB_READS = ("token", "apiUrl", "repo", "ticketPrefix", "labels")
_READS = {
    "slack": ("url",),
    "discord": ("url", "threadId"),
    "telegram": ("token", "apiUrl", "chatId", "threadId"),
    "linear-comment": (*_LINEAR_READS, "issue"),
    "linear-ticket": _LINEAR_READS,
    "github-issue": _GITHUB_READS,
    "github-comment": (*_GITHUB_READS, "issue"),
    "email": ("url", "from", "to"),
    "webhook": ("url", "secret", "idempotent"),
    "apprise": ("url",),
}
_SLACK_BOT_READS = ("token", "apiUrl", "channel", "chatId", "threadId")
_SMTP_HOST_READS = ("host", "port", "security", "username", "password", "from", "to")
# The keys that stand in for a type's URL.
_INSTEAD_OF_URL = {"slack": "tokenEnv", "email": "host"}
# What a routine may set beside `channel`, and the setting that each overrides.
DESTINATION_OPTIONS = {
    "project": "project",
    "team": "team",
    "ticket_prefix": "ticketPrefix",
    "issue": "issue",
    "repo": "repo",
    "labels": "labels",
    "chat_id": "chatId",
    "thread_id": "threadId",
    "to": "to",
}


@dataclass(frozen=True)
class ChannelSpec:
    name: str
    type: str
    settings: Mapping[str, Any]

    @property
    def variables(self) -> list[str]:
        """The names of the environment variables that it reads. It needs them all."""
        return [name for key, name in self.settings.items() if key.endswith("Env")]

    def reads(self, key: str) -> bool:
        """Whether that setting makes any difference to it."""
        read: tuple[str, ...] = _READS[self.type]
        if self.type == "slack" and "tokenEnv" in self.settings:
            read = _SLACK_BOT_READS
        elif self.type == "email" and "urlEnv" not in self.settings:
            read = _SMTP_HOST_READS
        return key.removesuffix("Env") in read

    def missing_variables(self, env: Mapping[str, str]) -> list[str]:
        return [name for name in self.variables if not env.get(name, "").strip()]

    def resolved(self, env: Mapping[str, str]) -> dict[str, Any]:
        """The settings, with each `xEnv` replaced by `x` and the variable's value."""
        return {
            key.removesuffix("Env"): env.get(value, "").strip() if key.endswith("Env") else value
            for key, value in self.settings.items()
        }


def find_channel(
    channels: Mapping[str, Mapping[str, Any]], name: str, options: Mapping[str, Any] | None = None
) -> ChannelSpec | None:
    """The config's channel of that name, or else the ready one, with a routine's options applied."""
    configured = channels.get(name, {})
    kind = configured.get("type", name)
    if kind not in CHANNEL_TYPES:
        return None
    defaults = dict(CHANNEL_TYPES[kind])
    if _INSTEAD_OF_URL.get(kind) in configured:
        del defaults["urlEnv"]
    chosen = {
        setting: options[key] for key, setting in DESTINATION_OPTIONS.items() if options and key in options
    }
    # Keyed without "Env", so that a later `to` replaces an earlier `toEnv`.
    merged = {
        key.removesuffix("Env"): (key, value)
        for layer in (defaults, configured, chosen)
        for key, value in layer.items()
        if key != "type"
    }
    return ChannelSpec(name, kind, dict(merged.values()))
