"""Runs a connector's translator, which reads a webhook's body on stdin and prints zero or more events."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from runner.clock import Deadline
from runner.errors import RunnerError
from runner.git.remote import Remote, Snapshot
from runner.git.tree import CommitTree
from runner.occurrences.payload import MAX_PAYLOAD_BYTES, NotFinite, PayloadDecoder
from runner.redact import Redactor
from runner.routine.definitions import Definitions
from runner.routine.protected import ProtectedPaths
from runner.run.checkout import check_out
from runner.run.source import Source
from runner.sandbox import shell as sandbox
from runner.temporary import temporary_folder

MAX_SECONDS = 30
MAX_EVENTS = 100

_SPACE = re.compile(r"\s*")
_NOT_EXECUTABLE = 126  # This is the shell's exit code for a file that it cannot run.

Translate = Callable[[bytes], list[Any]]


@dataclass(frozen=True)
class Translators:
    """Runs translators in a checkout of the default branch, isolated, with no secrets and no network."""

    remote: Remote
    snapshot: Snapshot
    definitions: Definitions
    env: Mapping[str, str]
    redactor: Redactor

    @contextmanager
    def open(self, script: str, stop: Deadline) -> Iterator[Translate]:
        """Yield a function that translates one body. `script` is a file in the repository, or a command."""
        problem = sandbox.problem()
        if problem:
            # The advice to turn the sandbox off does not apply to a translator.
            reason = problem.rpartition(", or set ")[0] or problem
            raise RunnerError(f"a translator needs the sandbox, but {reason}")
        repository = self.remote.repository
        with (
            temporary_folder("run") as folder,
            sandbox.Sandbox(
                check_out(self._source(), (), folder).root,
                env=self.env,
                secrets=(),
                network=False,
                isolated=True,
                hidden=[repository.root, repository.git_dir],
            ) as shell,
        ):
            is_file = bool(self.definitions.tree.read([script]))
            command = shlex.quote(f"./{script}") if is_file else script
            yield lambda body: self._translate(shell, command, body, stop)

    def _source(self) -> Source:
        tree = self.definitions.tree
        assert isinstance(tree, CommitTree)
        left_out = (self.definitions.storage.ledger_dir,)
        protected = ProtectedPaths(tree, self.definitions.config, self.definitions.fleet.included_paths)
        return Source(
            self.remote, tree.commit, self.snapshot.default_branch, tree, None, (), left_out, protected
        )

    def _translate(self, shell: sandbox.Sandbox, command: str, body: bytes, stop: Deadline) -> list[Any]:
        result = shell.run(command, Deadline(MAX_SECONDS, stop), body, output_limit=MAX_PAYLOAD_BYTES + 2)
        if result.stopped:
            raise RunnerError(f"the translator did not end within {MAX_SECONDS} seconds")
        if result.returncode:
            stderr = self.redactor.text(result.stderr.decode(errors="replace"))
            last_line = stderr.strip().rpartition("\n")[2]
            remedy = (
                "; commit it as executable, with a #! line" if result.returncode == _NOT_EXECUTABLE else ""
            )
            raise RunnerError(f"the translator exited {result.returncode}: {last_line[:300]}{remedy}")
        return read_events(result.stdout)


def read_events(output: bytes) -> list[Any]:
    """Return the JSON objects that a translator printed, either one after another or in a list."""
    if len(output) > MAX_PAYLOAD_BYTES:
        raise RunnerError("the translator printed more than 5 MB")
    events: list[Any] = []
    try:
        text = output.decode("utf-8-sig")
        decoder = PayloadDecoder()
        at = 0
        while (space := _SPACE.match(text, at)) and space.end() < len(text) and len(events) <= MAX_EVENTS:
            value, at = decoder.raw_decode(text, space.end())
            events += value if isinstance(value, list) else [value]
    except NotFinite as error:
        raise RunnerError(f"in what the translator printed, {error}") from None
    except (ValueError, RecursionError) as error:
        raise RunnerError(f"the translator did not print JSON ({error}); send remarks to stderr") from None
    if len(events) > MAX_EVENTS:
        raise RunnerError(f"the translator printed more than {MAX_EVENTS} events for one delivery")
    if not all(isinstance(event, dict) for event in events):
        raise RunnerError("the translator printed something other than JSON objects")
    return events
