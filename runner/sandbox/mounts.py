"""This module decides what an isolated command sees of the machine: the system and the programs on PATH."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
# Only these parts of /etc are shown. The rest has password hashes, keys, and tokens in gitconfig.
_ETC = (
    *("passwd", "group", "nsswitch.conf", "hosts", "host.conf", "resolv.conf", "gai.conf", "services"),
    *("protocols", "localtime", "timezone", "os-release", "alternatives", "ld.so.*", "mime.types", "magic"),
    *("terminfo", "fonts", "crypto-policies", "ca-certificates", "python3*", "perl", "java*", "ImageMagick*"),
    "manpath.config",  # nvm asks for it at each change of version.
)
_CERTIFICATES = (
    *("/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf"),
    *("/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/tls/openssl.cnf", "/etc/pki/ca-trust"),
)
# Debian's Maven cannot start without these. The settings.xml beside them may hold passwords.
_MAVEN_SETTINGS = ("/etc/maven/m2.conf", "/etc/maven/logging")
# These parts of an installation are shown. The rest may be private, as ~/.cargo/credentials.toml is.
_INSTALLED = (
    *("bin", "lib", "lib64", "libexec", "include", "share", "ssl", "pyvenv.cfg"),
    *("shims", "versions", "version", "plugins", "pyenv.d", "rbenv.d", "Cellar", "opt"),
    *("boot", "conf/logging"),  # These are Maven's.
)
# A folder with one of these is Go's or Java's own, and all of it is needed.
_TOOLCHAIN_MARKS = ("pkg/tool", "lib/jrt-fs.jar", "jre/lib/rt.jar")
# A folder below one of these is not shown, even if it is on PATH.
_NEVER_SHOWN = tuple(map(Path, ("/run", "/var/run", "/proc", "/sys", "/dev", "/etc")))
# These hold other people's files, so a folder below one may be shown, but never the whole.
_SHARED = tuple(map(Path, ("/tmp", "/var/tmp", "/home")))


class Mount(NamedTuple):
    """One thing that bubblewrap puts into the sandbox's file system."""

    target: Path
    option: str  # This is bubblewrap's option, such as --bind.
    source: str | None = None

    def arguments(self) -> list[str]:
        if self.source:
            return [self.option, self.source, str(self.target)]
        return [self.option, str(self.target)]


def read_only(path: Path) -> Mount:
    return Mount(path, "--ro-bind-try", str(path))


def system_mounts() -> list[Mount]:
    """Return the mounts for the system's programs, libraries, harmless settings and certificates."""
    mounts = []
    for path in map(Path, _SYSTEM):
        if path.is_symlink():
            mounts.append(Mount(path, "--symlink", str(path.readlink())))
        else:
            mounts.append(read_only(path))
    for path in Path("/etc").iterdir():
        if any(fnmatch(path.name, pattern) for pattern in _ETC):
            mounts.append(read_only(path))
    mounts += [read_only(Path(path)) for path in (*_CERTIFICATES, *_MAVEN_SETTINGS)]
    return mounts


def is_system_certificate(path: Path) -> bool:
    """Return whether a path is among the certificates that every sandbox shows."""
    return _is_within(path, map(Path, _CERTIFICATES))


def visible_mounts(search_path: str, private: Sequence[Path], toolchains: Iterable[Path] = ()) -> list[Mount]:
    """Return the mounts for the system, the programs on PATH and the paths of `toolchains`.

    Any `private` folder among them is made empty, and any such file unreadable.
    """
    installed = list(_installations(search_path, private))
    # JAVA_HOME may lead through /etc/alternatives, which is shown already and cannot be mounted on.
    installed += [path for path in toolchains if not _is_within(path, _NEVER_SHOWN)]
    programs = {path for path in installed if _is_readable(path) and _may_show(path, private)}
    shown = [*map(Path, _SYSTEM), *programs]
    covered = [
        path for path in private if path not in shown and _is_within(path, shown) and _is_readable(path)
    ]
    mounts = system_mounts()
    mounts += map(_cover, covered)
    for path in sorted(programs):
        is_shown_by_another = _is_within(path, (other for other in shown if other != path))
        if _is_within(path, covered) or not is_shown_by_another:
            mounts.append(read_only(path))
    return mounts


def _cover(path: Path) -> Mount:
    return Mount(path, "--tmpfs") if path.is_dir() else Mount(path, "--ro-bind", os.devnull)


def _installations(search_path: str, private: Sequence[Path]) -> Iterator[Path]:
    """Yield each folder on PATH, and the other folders that its programs may need."""
    absolute_entries = [entry for entry in search_path.split(os.pathsep) if entry.startswith("/")]
    pending = [Path(os.path.normpath(entry)) for entry in absolute_entries]
    seen = set(map(Path, ("/bin", "/sbin", "/usr/bin", "/usr/sbin")))
    while pending:
        folder = pending.pop()
        if folder in seen or not _may_show(folder, private):
            continue
        seen.add(folder)
        yield folder
        prefix = folder.parent
        if folder.name in ("bin", "shims") and _may_show(prefix, private):
            if any(_is_readable(prefix / mark) for mark in _TOOLCHAIN_MARKS):
                yield prefix
            # ~/.local/share is where a desktop keeps its keyrings.
            yield from (prefix / part for part in _INSTALLED if (prefix.name, part) != (".local", "share"))
        pending += _linked_folders(folder)


def _linked_folders(folder: Path) -> set[Path]:
    """Return the bin/ folders that this one's links lead to, as a venv's python and pipx's commands do."""
    folders = set()
    with suppress(OSError), os.scandir(folder) as entries:
        for link in (Path(entry) for entry in entries if entry.is_symlink()):
            folders.add(Path(os.path.normpath(folder / link.readlink())).parent)
    folders |= {Path(os.path.realpath(path)) for path in folders}
    return {path for path in folders if path.name == "bin"}


def _may_show(path: Path, private: Sequence[Path]) -> bool:
    """Return whether showing a folder would reveal nothing that must stay hidden."""
    real = Path(os.path.realpath(path))
    holds_hidden_folder = any(hidden.is_relative_to(real) for hidden in (*private, *_SHARED))
    return not holds_hidden_folder and not _is_within(real, _NEVER_SHOWN)


def _is_within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.parts[: len(folder.parts)] == folder.parts for folder in folders)


def _is_readable(path: Path) -> bool:
    return os.access(path, os.R_OK)
