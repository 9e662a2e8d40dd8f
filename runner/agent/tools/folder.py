"""The checkout as the file tools reach it. No path, and no symlink, leads out of it."""

import math
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from runner.agent.tools.tool import ToolDenied, ToolFailed

_LONGEST_PATH = 4096


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def locate(self, given: str) -> str:
        """Where a path really leads, relative to the root. "" is the root itself."""
        if "\0" in given or len(given) > _LONGEST_PATH:
            raise ToolFailed("that is not a usable path")
        real = Path(os.path.realpath(self.root / given))
        if given.startswith("~/") or not real.is_relative_to(self.root):
            raise ToolDenied(f"{given} is outside the checkout; use a path relative to its root")
        return "/".join(real.relative_to(self.root).parts)

    def open(self, path: str, *, writing: bool = False) -> BinaryIO:
        """Open a located regular file. Links are not followed, in case one has appeared since."""
        *folders, name = path.split("/")
        # Without O_NONBLOCK, opening a FIFO waits for its other end.
        flags = os.O_NOFOLLOW | os.O_NONBLOCK | (os.O_RDWR | os.O_CREAT if writing else os.O_RDONLY)
        here = os.open(self.root, os.O_DIRECTORY)
        try:
            for folder in folders:
                if writing:
                    with suppress(FileExistsError):
                        os.mkdir(folder, dir_fd=here)
                above, here = here, os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=here)
                os.close(above)
            descriptor = os.open(name or ".", flags, 0o666, dir_fd=here)
        except OSError as error:
            raise ToolFailed(f"{path or '.'}: {error.strerror}") from error
        finally:
            os.close(here)
        mode = os.fstat(descriptor).st_mode
        if not stat.S_ISREG(mode):
            os.close(descriptor)
            what = "a folder; list it with Glob" if stat.S_ISDIR(mode) else "not a regular file"
            raise ToolFailed(f"{path or '.'} is {what}")
        return os.fdopen(descriptor, "wb" if writing else "rb")

    def walk(self, path: str, depth: float = math.inf) -> Iterator[str]:
        """The files at or below a located path, in order. It enters neither .git nor a linked folder."""
        deepest = depth + len(Path(path).parts)
        pending = [(path, (self.root / path).is_dir())] if (self.root / path).exists() else []
        while pending:
            path, is_folder = pending.pop()
            if not is_folder:
                yield path
                continue
            if path and path.count("/") + 1 >= deepest:
                continue
            with suppress(OSError), os.scandir(self.root / path) as entries:
                below = [
                    (f"{path}/{entry.name}" if path else entry.name, entry.is_dir(follow_symlinks=False))
                    for entry in entries
                    if entry.name != ".git"
                ]
                pending += sorted(below, reverse=True)


def printable(path: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which no request can carry."""
    return os.fsencode(path).decode(errors="replace")
