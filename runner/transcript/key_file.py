"""Says where the user's private key for transcripts is."""

import os
from collections.abc import Mapping
from pathlib import Path

KEY_FILE_VARIABLE = "ROUTINE_TRANSCRIPT_KEY_FILE"


def key_file(env: Mapping[str, str]) -> Path:
    """Return the file that the user names, or else the one in their config folder."""
    named = env.get(KEY_FILE_VARIABLE)
    if not named:
        return default_key_file(env)
    return _home(env) / named.removeprefix("~/") if named.startswith("~/") else Path(named).absolute()


def default_key_file(env: Mapping[str, str]) -> Path:
    config_home = Path(env.get("XDG_CONFIG_HOME", ""))
    folder = config_home if config_home.is_absolute() else _home(env) / ".config"
    return folder / "routine-runner" / "transcript-key.txt"


def own_key_files(env: Mapping[str, str]) -> list[Path]:
    """Return the key files that exist, which no sandbox may show."""
    return [path for path in {key_file(env), default_key_file(env)} if os.path.exists(path)]  # noqa: PTH110


def ssh_key_files(env: Mapping[str, str]) -> list[Path]:
    """Return the usual places of an SSH key, which are tried unless the user names a file."""
    if env.get(KEY_FILE_VARIABLE):
        return []
    return [_home(env) / ".ssh" / name for name in ("id_ed25519", "id_rsa")]


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or os.path.expanduser("~"))  # noqa: PTH111
