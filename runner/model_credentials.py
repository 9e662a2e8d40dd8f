"""This module knows which model provider the environment chooses, and which variables give access to it.

It sits below both the agent, which uses those variables, and the sandbox, which withholds them.
"""

from collections.abc import Mapping
from typing import Literal

Provider = Literal["anthropic", "bedrock", "vertex", "foundry"]

PROVIDER_SWITCHES: dict[Provider, str] = {
    "bedrock": "CLAUDE_CODE_USE_BEDROCK",
    "vertex": "CLAUDE_CODE_USE_VERTEX",
    "foundry": "CLAUDE_CODE_USE_FOUNDRY",
}
ANTHROPIC_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")

_ALWAYS_SECRET = (
    *ANTHROPIC_KEYS,
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "ANTHROPIC_IDENTITY_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
)
_AWS_SIGNING_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_TRUE_VALUES = ("1", "true", "yes", "on")


def setting(env: Mapping[str, str], *names: str) -> str | None:
    """Return the stripped value of the first of these variables that is not blank.

    A workflow passes an unset secret as "", and a pasted secret often ends in a newline.
    """
    for name in names:
        value = env.get(name, "").strip()
        if value:
            return value
    return None


def providers_switched_on(env: Mapping[str, str]) -> list[Provider]:
    return [
        provider
        for provider, switch in PROVIDER_SWITCHES.items()
        if env.get(switch, "").strip().lower() in _TRUE_VALUES
    ]


def chosen_provider(env: Mapping[str, str]) -> Provider:
    switched_on = providers_switched_on(env)
    return switched_on[0] if switched_on else "anthropic"


def batch_problem(env: Mapping[str, str]) -> str | None:
    """Return the message for a routine that has `batch`, if the provider has no batches."""
    provider = chosen_provider(env)
    if provider != "anthropic":
        return (
            f"{provider.title()} has no Message Batches API; set `batch: false`, or use Anthropic's own API"
        )
    return None


def credential_names(env: Mapping[str, str]) -> list[str]:
    """Return the variables that give access to the model. Nothing that a routine runs may receive them."""
    provider = chosen_provider(env)
    names = list(_ALWAYS_SECRET)
    if provider == "bedrock" and not setting(env, "AWS_BEARER_TOKEN_BEDROCK"):
        names += _AWS_SIGNING_KEYS
    if provider == "vertex":
        names.append("GOOGLE_APPLICATION_CREDENTIALS")
    return names
