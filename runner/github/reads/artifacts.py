"""Reads the artifacts of a workflow run. An archive is opened in memory, and nothing is written to disk."""

import io
import zipfile
import zlib

from runner.github.reads.compact import pick, section
from runner.github.reads.logs import download_redirected
from runner.github.reads.reader import ReadRefused, RepositoryReader
from runner.text import decode_file

MAX_ARTIFACT_BYTES = 15 << 20  # This limits the archive, and each file in it.
# The other methods cannot be told to stop unpacking at a limit.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def read_artifact(reader: RepositoryReader, run_id: int, name: str = "", path: str = "") -> str:
    """Return the run's artifacts, or with `name` the files of one, or with `path` too one file's text."""
    artifacts = reader.every(f"/actions/runs/{run_id}/artifacts", "artifacts")
    if not name:
        listed = (pick(one, "name", "size_in_bytes", "expired") for one in artifacts)
        return "\n".join(section("Artifacts", listed)) or "The run has no artifacts."
    artifact = next((one for one in artifacts if one["name"] == name and not one["expired"]), None)
    if artifact is None:
        raise ReadRefused("The run has no such artifact, or it has expired. Leave out `name` to list them.")
    if artifact["size_in_bytes"] > MAX_ARTIFACT_BYTES:
        raise ReadRefused(f"That artifact is over the limit of {MAX_ARTIFACT_BYTES >> 20} MB.")
    packed = download_redirected(reader, f"/actions/artifacts/{artifact['id']}/zip")
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            return _read_file(archive, path) if path else _list_files(archive)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise ReadRefused("That artifact is no ZIP archive, or did not download completely.") from None


def _list_files(archive: zipfile.ZipFile) -> str:
    files = ({"path": one.filename, "bytes": one.file_size} for one in archive.infolist() if not one.is_dir())
    return "\n".join(section("Files", files)) or "The artifact is empty."


def _read_file(archive: zipfile.ZipFile, path: str) -> str:
    if path not in archive.namelist():
        raise ReadRefused("The artifact has no such file. Leave out `path` to list them.")
    entry = archive.getinfo(path)
    if entry.file_size > MAX_ARTIFACT_BYTES or entry.compress_type not in _METHODS:
        raise ReadRefused(f"That file is over {MAX_ARTIFACT_BYTES >> 20} MB, or is packed in an unusual way.")
    with archive.open(entry) as file:
        content = file.read(MAX_ARTIFACT_BYTES)
    return "[binary]" if b"\0" in content else decode_file(content, "replace")
