"""Makes the user a reader of the repository's transcripts, for `routine init`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from runner.atomic import write_file
from runner.errors import RunnerError
from runner.routine.config import CONFIG_FILE
from runner.routine.edit import with_setting
from runner.text import decode_file
from runner.transcript import keys
from runner.transcript.key_file import KEY_FILE_VARIABLE, key_file


class AddedReader(NamedTuple):
    """What `add_own_reader` did. The names of the fields are keys of `routine init --json`."""

    reader: str
    key_file: str
    is_new_key: bool


def add_own_reader(root: Path, env: Mapping[str, str]) -> AddedReader | None:
    """Add the public half of the user's key to the valid config at `root`, and make that key if need be.

    Returns None if the user is a reader already, or if an empty list says that there are to be none.
    """
    config_file = root / CONFIG_FILE
    content = config_file.read_bytes()
    settings = json.loads(decode_file(content)).get("transcripts") or {}
    readers = settings.get("readers")
    if readers == [] or (readers and keys.is_among([reader.strip() for reader in readers], env)):
        return None

    path = key_file(env)
    if path.resolve().is_relative_to(root.resolve()):
        raise RunnerError(
            f"{path} is inside this repository, where it could be committed; "
            f"set {KEY_FILE_VARIABLE} to a file elsewhere"
        )
    is_new_key = keys.make_key(path)
    reader = keys.public_half(path)
    settings["readers"] = [*(readers or ()), reader]
    write_file(config_file, with_setting(content.decode(), "transcripts", settings).encode())
    return AddedReader(reader, str(path), is_new_key)
