"""Sorts what a run changed into what is published, proposed or left out."""

import os
import re
import stat
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from runner import globs
from runner.git import lfs
from runner.git.conversion import Unconverted
from runner.git.files import Node
from runner.git.repository import GitError
from runner.ledger.submission import MAX_OUTPUT_FILE_BYTES, MAX_RUN_BYTES, FileChange
from runner.redact import Redactor
from runner.routine.model import Routine
from runner.run.baseline import Baseline
from runner.run.changes import Changes, PatchedFile
from runner.run.checkout import Checkout
from runner.run.secret_check import SecretCheck
from runner.run.source import Source
from runner.run.undone import find_undone

# Python calls these unprintable, yet ordinary names have them: in Japanese, Persian, emoji and "9:00 AM".
_SPACES_AND_JOINERS = re.compile(r"[\u00a0\u2000-\u200a\u200c\u200d\u202f\u205f\u3000]")

_FileStats = dict[str, os.stat_result | None]  # The keys are paths. None stands for a deleted file.


class Collector:
    """Works out the `Changes` in a checkout. An instance is used once."""

    def __init__(
        self,
        routine: Routine,
        source: Source,
        checkout: Checkout,
        baseline: Baseline,
        redactor: Redactor,
        written: Collection[str],
        resumed: Iterable[FileChange],
    ) -> None:
        """`written` names the files that the file tools touched. `resumed` came from a checkpoint."""
        self._routine = routine
        self._source = source
        self._checkout = checkout
        self._baseline = baseline
        self._redactor = redactor
        # These files may have been made from another version than the one that is published.
        self._bases = {change.path: change.base for change in resumed}
        self._written = {*written, *self._bases}
        self._changes = Changes()

    def collect(self) -> Changes:
        kept = self._publishable(self._touched())
        if self._is_within_limits(kept):
            self._store(self._without_secrets(kept))
        return self._changes

    def _touched(self) -> list[str]:
        """Return what the work created, changed or deleted, in places from which Git can take it."""
        checkout = self._checkout
        changed = self._baseline.changed()
        ignored = checkout.ignored_outputs()
        in_submodules = checkout.in_submodules()
        # An ignored output is kept only if it is a report or a file tool wrote it. Others may be build files.
        report_globs = (*self._routine.expect, f"reports/{self._routine.name}/**")
        wanted = [path for path in ignored if path in self._written or globs.matches(report_globs, path)]
        leftovers = set(ignored).difference(wanted)
        for path in self._written.difference(changed, ignored, in_submodules):
            if path in checkout.stored:
                continue
            if (self._routine.keeps_edits or self._is_in_baseline(path)) and checkout.status(path):
                leftovers.add(path)
        for path in sorted(leftovers):
            if self._baseline.is_left_by_gate(path) or self._baseline.is_left_by_setup(path):
                continue
            self._list_in(
                self._changes.unsaved_edits if path in self._written else self._changes.ignored, path
            )
        for path in self._by_the_work(in_submodules):
            if self._is_wanted(path):
                self._list_in(self._changes.in_submodule, path)
            else:
                self._list_in(self._changes.discarded, path)
        work = self._by_the_work([*self._without_undone(changed), *wanted])
        return sorted({*work, *self._rewritten(set(changed))})

    def _without_undone(self, changed: Sequence[str]) -> list[str]:
        undone = find_undone(changed, self._routine.outputs, self._checkout, self._source)
        self._bases |= undone.bases
        for path in undone.outputs:
            self._list_in(self._changes.undone, path)
        left_out = {*undone.ledger_files, *undone.outputs}
        return [path for path in changed if path not in left_out]

    def _by_the_work(self, paths: Iterable[str]) -> list[str]:
        """Return the paths that are no part of what the gate or `setup` left."""
        work = []
        for path in paths:
            if self._baseline.is_left_by_setup(path):
                continue
            is_output = self._is_output(path)
            if self._baseline.is_left_by_gate(path):
                if is_output:
                    self._list_in(self._changes.left_by_gate, path)
            elif is_output or not self._is_in_baseline(path):
                work.append(path)
            elif path in self._written:
                self._list_in(self._changes.unsaved_edits, path)
            elif self._routine.keeps_edits:
                self._list_in(self._changes.in_gate_folder, path)
        return work

    def _is_in_baseline(self, path: str) -> bool:
        """Return whether a file belongs to the baseline, whatever has been written to it since."""
        baseline = self._baseline
        is_new_work = path in self._written and path not in baseline.gate_files
        return baseline.is_made_by_setup(path) or (baseline.is_in_gate_folder(path) and not is_new_work)

    def _rewritten(self, changed: Collection[str]) -> list[str]:
        """Return the outputs that were written with the same bytes, yet differ on the ledger branch."""
        unpublished = []
        for path in self._baseline.rewritten_outputs():
            if path in changed:
                continue
            if self._published(path) == self._checkout.stored[path]:
                self._changes.unchanged.append(path)
            else:
                unpublished.append(path)
        return unpublished

    def _publishable(self, paths: Iterable[str]) -> _FileStats:
        """Return the plain files and deletions that the routine may keep, and list the others."""
        kept: _FileStats = {}
        for path in paths:
            status = self._checkout.status(path)
            if status and stat.S_ISDIR(status.st_mode) and not path.endswith("/"):
                status = None  # A file became a folder, whose files are listed by themselves.
            is_kept = self._is_wanted(path) or self._is_barred(path)
            if not is_kept or (status and not stat.S_ISREG(status.st_mode)):
                self._discard(path)
            elif status and status.st_size > MAX_OUTPUT_FILE_BYTES:
                self._list_in(self._changes.too_large, path)
            elif status or not self._is_output(path):
                kept[path] = status
            else:
                if self._published(path):
                    kept[path] = None
                if self._outlasts_deletion(path):
                    self._list_in(self._changes.undeleted, path)
        return kept

    def _discard(self, path: str) -> None:
        self._list_in(self._changes.discarded, path)
        importer = self._source.protected.importer_of(path) if self._is_asked_for(path) else None
        if importer:
            self._changes.importers[path] = self._redactor.credentials(importer)

    def _outlasts_deletion(self, path: str) -> bool:
        """Return whether later runs will still see a deleted output, in the default branch's copy.

        A deletion on the ledger branch hides that copy only while it is as it was when the branches forked.
        """
        source = self._source
        if not (source.has_ledger_branch and source.published and path in self._checkout.stored):
            return False
        node = (source.reviewed or source).committed.node(path)
        return node is not None and not (source.fork_point and source.fork_point.node(path) == node)

    def _is_within_limits(self, kept: _FileStats) -> bool:
        """Return whether the files are within a run's limits on number and total size.

        Past a limit no file is saved at all, not even as a red run's files are, because each such run would
        make the repository permanently larger.
        """
        sizes = {path: status.st_size for path, status in kept.items() if status}
        if len(sizes) > self._routine.budget.max_files:
            self._changes.too_many += map(self._redactor.credentials, sizes)
            return False
        if sum(sizes.values()) > MAX_RUN_BYTES:
            largest_first = sorted(sizes, key=sizes.__getitem__, reverse=True)
            self._changes.too_large += map(self._redactor.credentials, largest_first)
            return False
        return True

    def _without_secrets(self, kept: _FileStats) -> _FileStats:
        """Read the files, and return those to which the run added no secret.

        This check comes before any filter, which could hide a secret from it.
        """
        secrets = SecretCheck(self._redactor, self._source)
        passed: _FileStats = {}
        for path, status in kept.items():
            if status:
                content = (self._checkout.root / path).read_bytes()
                withheld = secrets.check(path, content)
                if withheld:
                    self._changes.withheld.append(withheld)
                    continue
                self._changes.plain[path] = content
            passed[path] = status
        return passed

    def _store(self, kept: _FileStats) -> None:
        """Put the files through their Git filters, and add them to the changes."""
        changes = self._changes
        # Git puts a file back in its stored form, as on `git reset --hard`, and that needs no filter.
        stored = {path: content for path, content in changes.plain.items() if self._is_stored(path, content)}
        plain = {path: content for path, content in changes.plain.items() if path not in stored}
        failed = self._made_from_stored_form(plain)
        for file in failed:
            del plain[file.path]
        cleaned = self._source.conversion.clean(plain, self._checkout.stored.get)
        stored |= cleaned.stored
        for file in (*failed, *cleaned.failed):
            changes.unconverted.append(file._replace(why=self._redactor.text(file.why)))
        for path, status in kept.items():
            if status is None or path in stored:
                executable = bool(status and status.st_mode & stat.S_IXUSR)
                self._add(path, stored.get(path), executable)

    def _is_stored(self, path: str, content: bytes) -> bool:
        """Return whether Git has these very bytes at the path."""
        node = self._checkout.stored.get(path)
        return node is not None and node.id == self._source.tree.repository.blob_id(content)

    def _add(self, path: str, content: bytes | None, executable: bool) -> None:
        """Add an output or a proposed file, unless Git has it already. No `content` means a deletion."""
        is_output = self._is_output(path)
        published = self._published(path)
        current = published if is_output else self._checkout.stored.get(path)
        if content is not None and current:
            blob = self._source.tree.repository.blob_id(content)
            if current == Node("100755" if executable else "100644", blob):
                if is_output:
                    self._changes.unchanged.append(path)
                return
        if content is not None and self._baseline.is_edited_by_setup(path):
            self._list_in(self._changes.with_setup_edits, path)
        before = current if self._source.pull_request else published
        base = self._bases.get(path, before.id if before else None)
        change = FileChange(path, content, base, executable)
        if self._is_barred(path):
            self._changes.barred.append(change)
        else:
            (self._changes.outputs if is_output else self._changes.proposed).append(change)

    def _made_from_stored_form(self, plain: Mapping[str, bytes]) -> list[Unconverted]:
        """Return the files that would be ruined by going through their Git filter a second time.

        Outside `outputs` the run sees cipher text or an LFS pointer, which it may have moved or added to.
        """
        attributes = self._source.conversion.attributes(plain)
        filters = {path: attributes[path]["filter"] for path in plain if "filter" in attributes[path]}
        if not filters:
            return []
        repository = self._source.tree.repository
        origins = {node.id: path for path, node in self._checkout.stored.items()}
        before = self._source.tree.read([path for path in filters if not self._is_output(path)])
        why = "is made from a file that the run saw only in its stored form; add that file to `outputs`"
        ruined = []
        for path, name in filters.items():
            content = plain[path]
            origin = origins.get(repository.blob_id(content))
            if origin:
                # Git LFS knows a pointer when it is given one.
                is_ruined = name != lfs.FILTER and self._is_transformed(origin, content)
            else:
                stored = before.get(path, b"")
                is_ruined = bool(stored) and stored in content and self._is_transformed(path, stored)
            if is_ruined and not self._is_stored_as_it_is(path, content):
                ruined.append(Unconverted(path, why))
        return ruined

    def _is_stored_as_it_is(self, path: str, content: bytes) -> bool:
        """Return whether the path's filter leaves these bytes alone, as one that only strips text does."""
        return self._source.conversion.clean({path: content}, self._checkout.stored.get).stored == {
            path: content
        }

    def _is_transformed(self, path: str, stored: bytes) -> bool:
        """Return whether a checkout would turn these stored bytes into others, as by decrypting them."""
        conversion = self._source.conversion
        name = conversion.attributes([path])[path].get("filter")
        if name is None:
            return False
        if name == lfs.FILTER:
            return lfs.is_pointer(stored)
        with suppress(GitError):  # Cleaning the file will report a filter that is missing.
            return conversion.smudge({path: stored})[path].splitlines() != stored.splitlines()
        return False

    def _published(self, path: str) -> Node | None:
        """Return an output as it is on the ledger branch."""
        tree = self._source.published
        return tree.node(path) if tree and self._is_output(path) else None

    def _is_output(self, path: str) -> bool:
        return globs.matches(self._routine.outputs, path)

    def _is_asked_for(self, path: str) -> bool:
        """Return whether the routine's fields ask to keep a file at this path, even if it is protected."""
        return self._routine.keeps_edit_of(path) or self._is_output(path)

    def _is_wanted(self, path: str) -> bool:
        """Return whether the routine may publish or propose a file at this path."""
        if not self._is_asked_for(path):
            return False
        return _SPACES_AND_JOINERS.sub("", path).isprintable() and not self._source.protected.covers(path)

    def _is_barred(self, path: str) -> bool:
        """Return whether a change at this path can go only into an issue."""
        if not self._routine.falls_back_for(path) or self._is_output(path):
            return False
        return path.isprintable() and not self._is_wanted(path)

    def _list_in(self, names: list[str], path: str) -> None:
        """Add the path to one of the lists of unpublished files, with any credential in it masked."""
        names.append(self._redactor.credentials(path))


def move_to_patch(changes: Changes, checkout: Checkout, source: Source) -> None:
    """Keep all the changes outside `outputs` for an issue. The rest may need the barred ones."""
    for change in sorted([*changes.barred, *changes.proposed], key=lambda change: change.path):
        stored = checkout.stored.get(change.path)
        before = source.tree.repository.git("cat-file", "blob", stored.id) if stored else None
        is_barred = change in changes.barred
        changes.patched.append(PatchedFile(change.path, before, change.content, change.executable, is_barred))
    changes.held_with_patched = changes.proposed
    changes.proposed = []


def unchanged_but_expected(routine: Routine, source: Source, changes: Changes) -> list[FileChange]:
    """Return one unchanged output for each `expect` glob that has one.

    Saving it in a checkpoint tells the next attempt that the run has written it.
    """
    paths: set[str] = set()
    for pattern in routine.expect:
        matching = (path for path in changes.unchanged if globs.matches([pattern], path))
        paths.update(islice(matching, 1))
    if not (paths and source.published):
        return []
    files = source.published.files(*paths)
    stored = source.published.read(paths)
    return [FileChange(file.path, stored[file.path], file.blob, file.mode == "100755") for file in files]
