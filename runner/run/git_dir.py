"""Makes the git directory with which the runner fills a run's folder, and later sees what changed in it."""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from runner.git.differences import RAW_DIFF, FileDifference, read_differences
from runner.git.repository import Repository
from runner.git.stdin import nul_ended
from runner.temporary import temporary_folder

# This git directory converts nothing, since the run can change the .gitattributes files that it would obey.
_NO_CONVERSION = "* -text -filter -ident -working-tree-encoding\n"
_NO_USER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class PrivateGitDir:
    """It lies at `path`, outside the files at `root`, so that git never reads config that a run wrote."""

    def __init__(self, root: Path, path: Path) -> None:
        self.root = root
        self.path = path
        env = {"PATH": os.environ.get("PATH", os.defpath), **_NO_USER_CONFIG}
        self._repository = Repository(root, path, env)
        self._repository.settings = []  # It has none that the runner asks about, so git need not list them.

    def create(
        self, lender: Repository, commit: str, extra_files: Mapping[str, str] | None = None, config: str = ""
    ) -> None:
        """Write the directory, with HEAD at `commit`. It borrows objects, which is quicker than cloning."""
        self._repository.repair = lender.repair
        config += "[core]\nbare = false\n"
        if len(commit) == 64:
            config += "repositoryformatversion = 1\n[extensions]\nobjectFormat = sha256\n"
        files = {
            "HEAD": f"{commit}\n",
            "config": config,
            "packed-refs": os.fsdecode(lender.attempt("show-ref", "--tags").stdout),
            "objects/info/alternates": f"{lender.git_dir / 'objects'}\n",
            "info/attributes": _NO_CONVERSION,
            **(extra_files or {}),
        }
        shallow = lender.git_dir / "shallow"
        if shallow.exists():
            files["shallow"] = shallow.read_text()
        (self.path / "refs").mkdir(parents=True)
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(os.fsencode(text))

    def copy_for_run(self) -> None:
        """Give the run a copy for its own `git log` and `git diff`. The runner never reads that copy."""
        shutil.copytree(self.path, self.root / ".git")

    def limit_run_to(self, objects: Path, replaced: Mapping[str, str]) -> None:
        """Have the run's copy borrow from this folder, and read each `replaced` blob as another."""
        (self.root / ".git/objects/info/alternates").write_bytes(os.fsencode(f"{objects}\n"))
        with (self.root / ".git/packed-refs").open("a") as refs:
            refs.writelines(f"{shown} refs/replace/{blob}\n" for blob, shown in replaced.items())

    def accept_large_files(self, paths: Sequence[str]) -> None:
        """Count these files as unchanged, now that content has replaced their Git LFS pointers.

        This must come after `copy_for_run`, and before the run starts.
        """
        if not paths:
            return
        listing = nul_ended(paths)
        self.git("update-index", "--info-only", "-z", "--stdin", stdin=listing)
        # The run's index keeps the pointers, so that it agrees with HEAD.
        index = {"GIT_INDEX_FILE": str(self.root / ".git/index")}
        self.git("update-index", "--assume-unchanged", "-z", "--stdin", stdin=listing, env=index)

    def list_files(self, *options: str, env: Mapping[str, str] | None = None) -> list[str]:
        """Return the paths that `git ls-files` lists with these options."""
        return sorted(set(os.fsdecode(self.git("ls-files", "-z", *options, env=env)).split("\0")[:-1]))

    def stale_files(self, index: Path, roots: Collection[str]) -> list[str]:
        """Return the files at or below these paths whose inode, size, mode or times are not the index's."""
        paths = () if "" in roots else roots
        # To look at a submodule, git would run in it, and obey config that the run could have written.
        command = ("diff-files", "--name-only", "-z", "--ignore-submodules=all", "--", *paths)
        return os.fsdecode(self.git(*command, env={"GIT_INDEX_FILE": str(index)})).split("\0")[:-1]

    def compare_trees(self, old: str, new: str, roots: Iterable[str] = ()) -> dict[str, FileDifference]:
        """Return the files that differ in two commits or trees, at or below the `roots` if any are given."""
        no_index = {"GIT_INDEX_FILE": str(self.path / "none")}  # Git would load it, and never use it.
        return read_differences(self.git("diff-tree", "-r", *RAW_DIFF, old, new, "--", *roots, env=no_index))

    def compare_index(self, new: str) -> dict[str, FileDifference]:
        """Do the same with the index as the old tree, which takes time for every file."""
        return read_differences(self.git("diff-index", "--cached", "-R", *RAW_DIFF, new))

    @contextmanager
    def small_index(self, rows: bytes) -> Iterator[dict[str, str]]:
        """Yield the variables that give git an index of only these rows of `update-index --index-info`."""
        with temporary_folder("index", parent=self.path) as folder:
            env = {"GIT_INDEX_FILE": str(folder / "index")}
            self.git("update-index", "-z", "--index-info", stdin=rows, env=env)
            yield env

    def git(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        location = {"GIT_DIR": str(self.path), "GIT_WORK_TREE": str(self.root)}
        return self._repository.git(*args, stdin=stdin, env={**location, **(env or {})})
