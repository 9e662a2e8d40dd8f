"""This module checks that the environment has what the chosen provider needs, and knows its quirks."""

from collections.abc import Collection, Mapping
from importlib.util import find_spec

from runner.errors import how_to_set, needs_extra
from runner.model_credentials import (
    ANTHROPIC_KEYS,
    PROVIDER_SWITCHES,
    Provider,
    chosen_provider,
    providers_switched_on,
    setting,
)
from runner.routine.model_field import version_of

# One variable of each group must be set.
_NEEDED: dict[Provider, list[tuple[str, ...]]] = {
    "bedrock": [("AWS_REGION", "AWS_DEFAULT_REGION")],
    "vertex": [("CLOUD_ML_REGION",), ("ANTHROPIC_VERTEX_PROJECT_ID",)],
    "foundry": [("ANTHROPIC_FOUNDRY_API_KEY",), ("ANTHROPIC_FOUNDRY_RESOURCE", "ANTHROPIC_FOUNDRY_BASE_URL")],
}
_EXTRA_MODULES: dict[Provider, str] = {"bedrock": "botocore", "vertex": "google.auth"}
_IDENTITY_SOURCES = (
    "ANTHROPIC_IDENTITY_TOKEN_FILE",
    "ANTHROPIC_IDENTITY_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_URL",
)
_FIRST_WITH_CURRENT_BEDROCK_API = (4, 7)


def workspace_header(env: Mapping[str, str]) -> dict[str, str]:
    """Return the header that a key for several workspaces needs, or no header.

    A federated token is made for one workspace and does not take the header. For a profile, the SDK sends
    the header itself. "default" names a workspace only in federation.
    """
    workspace = setting(env, "ANTHROPIC_WORKSPACE_ID")
    if workspace and workspace != "default" and setting(env, *ANTHROPIC_KEYS):
        return {"anthropic-workspace-id": workspace}
    return {}


def bedrock_version(model: str) -> dict[str, str]:
    """Return the request field that asks Bedrock for its older API, unless the model is known to be new.

    Older models refuse the version that the SDK sends, and an id such as an ARN hides the model's age.
    """
    if (version_of(model) or (0, 0)) >= _FIRST_WITH_CURRENT_BEDROCK_API:
        return {}
    return {"anthropic_version": "bedrock-2023-05-31"}


def search_problem(tools: Collection[str], env: Mapping[str, str]) -> str | None:
    """Return the message for a routine that has WebSearch, if the provider has no search."""
    if "WebSearch" in tools and chosen_provider(env) == "bedrock":
        return "Bedrock has no web search; remove WebSearch from `tools`, or use another provider"
    return None


def credential_problems(env: Mapping[str, str]) -> list[str]:
    """Return what keeps the runner from signing in to the provider, each with its remedy."""
    switches = [PROVIDER_SWITCHES[provider] for provider in providers_switched_on(env)]
    if len(switches) > 1:
        return [f"{' and '.join(switches)} are set; keep one of them"]
    provider = chosen_provider(env)
    variable = "ANTHROPIC_BASE_URL" if provider == "anthropic" else f"ANTHROPIC_{provider.upper()}_BASE_URL"
    base_url = setting(env, variable)
    if base_url and not base_url.lower().startswith(("https://", "http://")):
        return [f"{variable} must start with https:// or http://"]
    if provider == "anthropic":
        return _anthropic_problems(env)
    problems = [
        f"{PROVIDER_SWITCHES[provider]} is set, so {' or '.join(group)} must be set too"
        for group in _NEEDED[provider]
        if not setting(env, *group)
    ]
    if provider in _EXTRA_MODULES and not _is_installed(_EXTRA_MODULES[provider]):
        problems.append(needs_extra(PROVIDER_SWITCHES[provider], provider))
    return problems


def _anthropic_problems(env: Mapping[str, str]) -> list[str]:
    if not all(map(_fits_in_header, workspace_header(env).values())):
        return ["ANTHROPIC_WORKSPACE_ID holds a character that no workspace id has; copy it again"]
    key = setting(env, *ANTHROPIC_KEYS)
    if key and not _fits_in_header(key):
        return ["the model's key holds a character that no key has; copy it again"]
    if key or setting(env, "ANTHROPIC_PROFILE"):
        return []
    if not setting(env, "ANTHROPIC_FEDERATION_RULE_ID"):
        remedy = f"{how_to_set(env)}, or choose another provider (see docs/models.md)"
        return [f"ANTHROPIC_API_KEY is not set; {remedy}"]
    problems = []
    if not setting(env, "ANTHROPIC_ORGANIZATION_ID"):
        problems.append("ANTHROPIC_FEDERATION_RULE_ID is set, so ANTHROPIC_ORGANIZATION_ID must be set too")
    if not setting(env, *_IDENTITY_SOURCES):
        problems.append(
            "ANTHROPIC_FEDERATION_RULE_ID is set but there is no identity token;"
            " give the job `id-token: write`, or set ANTHROPIC_IDENTITY_TOKEN_FILE"
        )
    return problems


def _fits_in_header(value: str) -> bool:
    return value.isascii() and value.isprintable()


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False
