"""The one list of channel types and their settings.

To add a channel:

1. Write a subclass of `base.Channel` in a module of this package. It sets the size of a part and the
   markup, and implements `send`.
2. Add it to CHANNEL_TYPES below. If it reads a key that no other channel has, add the key to SETTINGS, and
   to SECRET_SETTINGS if its value is a secret. If a routine may override it, add it to DESTINATION_OPTIONS.
   A key that ends in "Env" names a variable that holds the value, so `reads` lists "token" for "tokenEnv".

The schemas, `routine validate`, `routine channels`, redaction and the workflows all follow from these tables.
The tables are apart from the classes because every command reads them, and few commands post anything.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from runner.channels.spec import ChannelSpec, ChannelType, DeliveryOption, UrlAlternative

if TYPE_CHECKING:
    from runner.channels.base import Channel

CHANNEL_TYPES: Mapping[str, ChannelType] = {
    "slack": ChannelType(
        "slack.Slack",
        reads=("url",),
        defaults={"urlEnv": "SLACK_WEBHOOK_URL"},
        alternative=UrlAlternative(
            "tokenEnv",
            reads=("token", "apiUrl", "channel", "chatId", "threadId"),
            required=("channel",),
            wins_over_url=True,
        ),
    ),
    "discord": ChannelType(
        "discord.Discord",
        reads=("url", "threadId"),
        defaults={"urlEnv": "DISCORD_WEBHOOK_URL"},
    ),
    "telegram": ChannelType(
        "telegram.Telegram",
        reads=("token", "apiUrl", "chatId", "threadId"),
        defaults={"tokenEnv": "TELEGRAM_BOT_TOKEN", "chatIdEnv": "TELEGRAM_CHAT_ID"},
    ),
    "linear-comment": ChannelType(
        "linear.LinearComment",
        reads=("token", "apiUrl", "team", "project", "ticketPrefix", "issue"),
        defaults={"tokenEnv": "LINEAR_API_KEY"},
    ),
    "linear-ticket": ChannelType(
        "linear.LinearTicket",
        reads=("token", "apiUrl", "team", "project", "ticketPrefix"),
        defaults={"tokenEnv": "LINEAR_API_KEY"},
    ),
    "github-issue": ChannelType(
        "github.GitHubIssue",
        reads=("token", "apiUrl", "repo", "ticketPrefix", "labels"),
        defaults={"tokenEnv": "GITHUB_TOKEN"},
        writes_github_issues=True,
    ),
    "github-comment": ChannelType(
        "github.GitHubComment",
        reads=("token", "apiUrl", "repo", "ticketPrefix", "labels", "issue"),
        defaults={"tokenEnv": "GITHUB_TOKEN"},
        writes_github_issues=True,
    ),
    "email": ChannelType(
        "email.Email",
        reads=("url", "from", "to"),
        defaults={"urlEnv": "SMTP_URL", "fromEnv": "EMAIL_FROM", "toEnv": "EMAIL_TO"},
        alternative=UrlAlternative(
            "host", reads=("host", "port", "security", "username", "password", "from", "to")
        ),
    ),
    "webhook": ChannelType(
        "webhook.Webhook",
        reads=("url", "secret", "idempotent"),
        defaults={"urlEnv": "ROUTINE_WEBHOOK_URL", "secretEnv": "ROUTINE_WEBHOOK_SECRET"},
        has_styles=False,
    ),
    "apprise": ChannelType(
        "apprise.Apprise",
        reads=("url",),
        defaults={"urlEnv": "APPRISE_URL"},
        extra="apprise",
    ),
}

# Each "$ref" names a definition in the schema that the setting becomes part of.
_VARIABLE = {"$ref": "#/definitions/variable"}
_TEXT = {"$ref": "#/definitions/text"}
_URL = {"$ref": "#/definitions/url"}
_ID = {"type": ["string", "integer"]}
_NUMBER_OR_ID = {"type": ["integer", "string"]}
_STYLE = {"type": "string", "enum": ["full", "plain"]}
_STYLE_TEXT = "With plain, a post is for customers: it has no status line, and a red run sends nothing."
_LIST = {"type": ["array", "string"], "items": {"type": "string"}, "maxItems": 1000, "x-commas": True}


def _schema(description: str, rules: Mapping[str, Any]) -> dict[str, Any]:
    return {"description": description, **rules}


# These are the keys that a channel may have in routines.config.json, each with its JSON Schema.
SETTINGS: Mapping[str, Mapping[str, Any]] = {
    "urlEnv": _schema(
        "The variable that holds the address of a slack, discord, webhook, email or apprise channel.",
        _VARIABLE,
    ),
    "tokenEnv": _schema(
        "The variable that holds the token of a slack bot, telegram, Linear or GitHub channel.", _VARIABLE
    ),
    "secretEnv": _schema("The variable that holds a webhook's signing secret.", _VARIABLE),
    "apiUrl": _schema("Another address for the service's API.", _URL),
    "channel": _schema("slack: where a bot with `tokenEnv` posts.", _TEXT),
    "threadId": _schema("discord, telegram: the thread or topic.", _ID),
    "chatId": _schema("telegram: the chat.", _ID),
    "chatIdEnv": _schema("The variable that holds the Telegram chat's id.", _VARIABLE),
    "team": _schema("Linear: the team's key.", _TEXT),
    "project": _schema("Linear: the project.", _TEXT),
    "ticketPrefix": _schema("Linear, GitHub: put before the title of each new issue.", _TEXT),
    "issue": _schema("Linear, GitHub: the issue to comment on.", _ID),
    "repo": _schema("GitHub: the repository, as owner/name.", _TEXT),
    "labels": _schema("GitHub: labels for a new issue.", _LIST),
    "host": _schema("email: the SMTP server.", _TEXT),
    "port": _schema("email: its port.", {"type": "integer", "exclusiveMinimum": 0, "maximum": 65535}),
    "security": _schema(
        "email: how the connection is encrypted.", {"type": "string", "enum": ["starttls", "tls"]}
    ),
    "username": _schema("email: the login.", _TEXT),
    "usernameEnv": _schema("The variable that holds the SMTP login.", _VARIABLE),
    "passwordEnv": _schema("The variable that holds the SMTP password.", _VARIABLE),
    "from": _schema("email: the sender.", _TEXT),
    "fromEnv": _schema("The variable that holds the sender's address.", _VARIABLE),
    "to": _schema("email: the recipients.", _LIST),
    "toEnv": _schema("The variable that holds the recipients' addresses.", _VARIABLE),
    "idempotent": _schema(
        "webhook: the receiver drops a repeated webhook-id, so a post of unknown fate may be sent again.",
        {"type": "boolean"},
    ),
    "style": _schema(_STYLE_TEXT, _STYLE),
}

# The values of these settings, which are named without "Env", are redacted everywhere.
SECRET_SETTINGS = ("url", "token", "secret", "password")

# These are the keys that a routine may give beside `channel` in its `delivery`.
DESTINATION_OPTIONS: Mapping[str, DeliveryOption] = {
    "project": DeliveryOption("project", _schema("The Linear project.", _TEXT)),
    "team": DeliveryOption("team", _schema("The Linear team's key.", _TEXT)),
    "ticket_prefix": DeliveryOption(
        "ticketPrefix", _schema("Put before the title of each new ticket or issue.", _TEXT)
    ),
    "issue": DeliveryOption(
        "issue",
        _schema("The issue to comment on. Default: one standing issue for the routine.", _NUMBER_OR_ID),
    ),
    "repo": DeliveryOption("repo", _schema("The GitHub repository, as owner/name.", _TEXT)),
    "labels": DeliveryOption("labels", _schema("Labels for a new GitHub issue.", _LIST)),
    "chat_id": DeliveryOption("chatId", _schema("The Telegram chat.", _NUMBER_OR_ID)),
    "thread_id": DeliveryOption("threadId", _schema("The Discord thread or Telegram topic.", _NUMBER_OR_ID)),
    "to": DeliveryOption("to", _schema("Email recipients.", _LIST)),
    "style": DeliveryOption("style", _schema(_STYLE_TEXT, _STYLE)),
}


def find_channel(
    channels: Mapping[str, Mapping[str, Any]], name: str, options: Mapping[str, Any] | None = None
) -> ChannelSpec | None:
    """Return the channel of that name with a routine's `options` applied, or None if there is none.

    `channels` are the config's. The name of a type also stands for a channel, which has only the defaults.
    """
    configured = channels.get(name, {})
    type_name = configured.get("type", name)
    declaration = CHANNEL_TYPES.get(type_name)
    if declaration is None:
        return None
    defaults = dict(declaration.defaults)
    if declaration.alternative and declaration.alternative.key in configured:
        del defaults["urlEnv"]
    options = options or {}
    overrides = {
        option.setting: options[key] for key, option in DESTINATION_OPTIONS.items() if key in options
    }
    # The merge is keyed without "Env", so that a later `to` replaces an earlier `toEnv`.
    merged = {}
    for layer in (defaults, configured, overrides):
        for key, value in layer.items():
            merged[key.removesuffix("Env")] = (key, value)
    merged.pop("type", None)
    return ChannelSpec(name, type_name, dict(merged.values()), declaration, SECRET_SETTINGS)


def open_channel(spec: ChannelSpec, env: Mapping[str, str], remote_url: str) -> "Channel":
    """Return the object that posts to the channel. Only its own module is loaded, and nothing is sent."""
    module_name, class_name = spec.declaration.implementation.split(".")
    channel_class: type[Channel] = getattr(import_module(f"runner.channels.{module_name}"), class_name)
    return channel_class(spec, env, remote_url)


def secret_variables(channels: Mapping[str, Mapping[str, Any]]) -> set[str]:
    """Return the variables that hold the secrets of the configured `channels`, or of any type by default."""
    keys = [f"{setting}Env" for setting in SECRET_SETTINGS]
    defaults = [declaration.defaults for declaration in CHANNEL_TYPES.values()]
    names: set[str] = set()
    for settings in (*channels.values(), *defaults):
        names.update(settings[key] for key in keys if key in settings)
    return names


def channel_schema() -> dict[str, Any]:
    """Return the JSON Schema of one entry under `channels` in the config."""
    type_schema = _schema("The service.", {"type": "string", "enum": list(CHANNEL_TYPES)})
    return {
        "description": "One channel, or a list of channels. A secret is given by the name of its variable.",
        "type": ["object", "array"],
        "x-as-written": True,
        "items": _schema("A name under `channels`, or a channel type.", _TEXT),
        "minItems": 1,
        "maxItems": 100,
        "properties": {"type": type_schema, **SETTINGS},
        "additionalProperties": False,
        "required": ["type"],
        **_required_keys_rule(),
    }


def option_schemas() -> dict[str, Mapping[str, Any]]:
    """Return the JSON Schema of each key that a routine may give beside `channel`."""
    return {key: option.schema for key, option in DESTINATION_OPTIONS.items()}


def _required_keys_rule() -> dict[str, Any]:
    """Return a chain of if, then and else, which asks each type of channel for the keys that it requires."""
    rule: dict[str, Any] = {}

    def put_first(type_name: str, given: list[str], required: tuple[str, ...]) -> dict[str, Any]:
        condition = {"required": given, "properties": {"type": {"enum": [type_name]}}}
        otherwise = {"else": rule} if rule else {}
        return {"if": condition, "then": {"required": list(required)}, **otherwise}

    for name, declaration in CHANNEL_TYPES.items():
        if declaration.required:
            rule = put_first(name, ["type"], declaration.required)
        alternative = declaration.alternative
        if alternative and alternative.required:
            rule = put_first(name, ["type", alternative.key], alternative.required)
    return rule
