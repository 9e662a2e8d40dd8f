"""The types that describe a channel without loading its code. `registry` holds the descriptions.

A setting `x` is either given in the config, or read from the environment variable that `xEnv` names.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple


class DeliveryOption(NamedTuple):
    """A key that a routine may give beside `channel`. It overrides one of the channel's settings."""

    setting: str
    schema: Mapping[str, Any]


class UrlAlternative(NamedTuple):
    """A second way to reach a service, which a user chooses by giving `key` in place of `urlEnv`."""

    key: str
    reads: tuple[str, ...]  # These replace the type's `reads`.
    required: tuple[str, ...] = ()  # If there are any, these replace the type's `required`.
    wins_over_url: bool = False  # This decides which way is used if the config gives both.


class ChannelType(NamedTuple):
    """What the config, the validator and the workflows must know about one type of channel."""

    implementation: str  # This names the subclass of `Channel`, as "module.Class" within this package.
    reads: tuple[str, ...]  # These are the settings that the channel uses, named without "Env".
    defaults: Mapping[str, str]  # This maps keys such as "urlEnv" to the variables that are read by default.
    required: tuple[str, ...] = ()  # A channel in the config must give these keys.
    alternative: UrlAlternative | None = None
    extra: str | None = None  # A workflow must install this pip extra of routine-runner for the channel.
    writes_github_issues: bool = False  # If this is true, a workflow lets its token write issues.
    has_styles: bool = True  # This is false if programs read the posts, so that `style` has no effect.


class ChannelSpec(NamedTuple):
    """One channel's settings, after its type's defaults, the config and a routine's options are merged."""

    name: str
    type: str
    settings: Mapping[str, Any]
    declaration: ChannelType
    secret_settings: tuple[str, ...]  # The values of these settings must never be stored or shown.

    @property
    def variables(self) -> list[str]:
        """The names of the environment variables that the channel reads. It needs them all."""
        return [name for key, name in self.settings.items() if key.endswith("Env")]

    def reads(self, key: str) -> bool:
        """Return whether that key of the config has any effect on this channel."""
        if key == "style":
            return self.declaration.has_styles
        setting = key.removesuffix("Env")
        alternative = self.declaration.alternative
        if alternative is None or alternative.key not in self.settings:
            return setting in self.declaration.reads
        if "urlEnv" in self.settings and not alternative.wins_over_url:
            return setting in self.declaration.reads
        return setting in alternative.reads

    def missing_variables(self, env: Mapping[str, str]) -> list[str]:
        return [name for name in self.variables if not env.get(name, "").strip()]

    def resolved(self, env: Mapping[str, str]) -> dict[str, Any]:
        """Return the settings, with each `xEnv` replaced by `x` and the variable's value."""
        resolved = {}
        for key, value in self.settings.items():
            if key.endswith("Env"):
                resolved[key.removesuffix("Env")] = env.get(value, "").strip()
            else:
                resolved[key] = value
        return resolved
