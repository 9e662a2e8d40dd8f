"""Checks each write that a run asks for, and holds those that pass until the run has its verdict."""

import base64
import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from jsonschema import Draft7Validator

from runner.github.access import GitHubAccess, NotGranted
from runner.github.api import GitHub
from runner.github.grants import WriteGrant
from runner.github.write_table import MAX_WRITES, WRITES, ItemKind
from runner.github.writes.action import (
    NUMBER,
    TEXT,
    FileReader,
    StagedWrite,
    WriteRefused,
    WriteRequest,
    action_named,
)
from runner.github.writes.discussions import read_discussion
from runner.github.writes.run_facts import RunFacts
from runner.github.writes.texts import MAX_BODY_LENGTH, body_text
from runner.markup.mentions import without_references
from runner.network.failure import ServiceError
from runner.redact import MASK, Redactor, map_strings

_WITH_FOOTER = ("comment", "create_issue", "create_discussion", "review")
_MAX_QUOTE_LENGTH = 200


class WriteStager:
    """Stages one run's writes. `resumed` are those that an earlier attempt saved in a checkpoint."""

    def __init__(
        self,
        access: GitHubAccess,
        redactor: Redactor,
        resumed: Iterable[StagedWrite] = (),
        run: RunFacts | None = None,
    ) -> None:
        self.access = access
        self.run = run or RunFacts()
        self.read_file: FileReader | None = None  # The run sets this once it has a checkout.
        footer = self.run.fill(access.grants.footer)
        self._footer = f"\n\n{body_text(footer, 'github.footer')}" if footer else ""
        self.staged = [write for write in resumed if write.action in access.grants.write]
        self._redactor = redactor
        self._lock = threading.Lock()  # Sub-agents call from other threads, and must share each `max`.
        self._by_call: dict[str, StagedWrite] = {}

    def stage(self, name: str, arguments: Mapping[str, Any]) -> StagedWrite:
        """Check a write and keep it. One that is asked for twice is kept once.

        Raises NotGranted or WriteRefused, or ServiceError if GitHub cannot be asked.
        """
        if name not in self.access.grants.write:
            raise NotGranted(
                f"{name} is not granted; `github.write` has: {', '.join(self.access.grants.write)}."
            )
        arguments = {key: value for key, value in arguments.items() if value is not None}
        _check_types(name, arguments)
        self._check_for_secrets(arguments)
        if not self.access.grants.references:
            arguments = _without_references(arguments)
        call = repr((name, sorted(arguments.items())))
        with self._lock:
            # A file may have changed since it was last asked for.
            if call not in self._by_call or name == "upload_file":
                write = self._checked(name, arguments)
                if write not in self.staged:
                    self._check_limit(write)
                    self.staged.append(write)
                self._by_call[call] = write
            return self._by_call[call]

    @property
    def uploads(self) -> list[Mapping[str, Any]]:
        """The fields of each staged `upload_file`."""
        return [write.fields for write in self.staged if write.action == "upload_file"]

    def with_footer(self) -> list[StagedWrite]:
        """Return the writes as they are sent. A checkpoint lacks the footer, which may name another job."""
        return [
            replace(write, fields={**write.fields, "body": write.fields["body"] + self._footer})
            if write.action in _WITH_FOOTER
            else write
            for write in self.staged
        ]

    def _checked(self, name: str, arguments: Mapping[str, Any]) -> StagedWrite:
        grants = self.access.grants
        kind = WRITES[name].item
        if kind:
            request = self._request_for_item(name, kind, arguments)
        else:
            request = WriteRequest(arguments, grants.write[name], self.access.client(arguments.get("repo")))
        place = (request.github.repository, request.number or None)
        earlier = [write for write in self.staged if (write.repo, write.number) == place]
        action = action_named(name)
        uploads = [upload["url"] for upload in self.uploads]
        fields = action.check(
            replace(request, earlier=earlier, run=self.run, uploads=uploads, read_file=self.read_file)
        )
        if name in _WITH_FOOTER and len(fields["body"] + self._footer) > MAX_BODY_LENGTH:
            raise WriteRefused(f"Keep `body` under {MAX_BODY_LENGTH - len(self._footer):,} characters.")
        if "base64" in fields:
            self._check_for_secrets(base64.b64decode(fields["base64"]).decode(errors="replace"))
        # Markdown can spell a secret with entities, which are plain characters by now.
        self._check_for_secrets({key: fields[key] for key in arguments.keys() & fields.keys()})
        return StagedWrite(name, *place, fields, grants.token_env, action.cost(fields))

    def _request_for_item(self, name: str, kind: ItemKind, arguments: Mapping[str, Any]) -> WriteRequest:
        grant = self.access.grants.write[name]
        fired = self.access.item
        if "number" in arguments and grant.target == "any":
            github = self.access.client(arguments.get("repo"))
            number = int(arguments["number"])
        elif fired is None and grant.target == "any":
            raise WriteRefused(f"{name} needs `number`.")
        elif fired is None:
            raise NotGranted(f"{name} may go only to the item that fired the run, and none did.")
        else:
            github = self.access.client(fired.repository)
            number = fired.number
            asked = (arguments.get("repo", fired.repository).lower(), arguments.get("number", number))
            if asked != (fired.repository.lower(), number):
                raise NotGranted(f"{name} may go only to {fired.repository}#{number}, which fired the run.")
        try:
            item = _read_item(github, number, kind)
        except WriteRefused:
            if not grant.discussions:
                raise
            item = _read_item(github, number, "discussion")
        _check_requirements(name, grant, item)
        return WriteRequest(arguments, grant, github, number, item)

    def _check_limit(self, write: StagedWrite) -> None:
        if len(self.staged) >= MAX_WRITES:
            raise NotGranted(f"A run may stage at most {MAX_WRITES} writes in all.")
        limit = self.access.grants.write[write.action].max
        used = sum(earlier.cost for earlier in self.staged if earlier.action == write.action)
        if used + write.cost > limit:
            counts = WRITES[write.action].counts
            asked = f"{used} staged and {write.cost} more would pass it"
            raise NotGranted(f"{write.action} has a max of {limit} ({counts}); {asked}.")

    def _check_for_secrets(self, value: Any) -> None:
        def check(text: str) -> str:
            text.encode()  # Half a surrogate pair could never be sent.
            for sighting in self._redactor.sightings(text):
                what = f"the value of {sighting.name}" if sighting.name else "something shaped like a token"
                raise WriteRefused(f"The text holds {what}. Take it out, or write {MASK} in its place.")
            return text

        try:
            map_strings(check, value)
        except UnicodeEncodeError:
            raise WriteRefused("The text is not valid Unicode.") from None


def _without_references(arguments: Mapping[str, Any]) -> dict[str, Any]:
    changed = dict(arguments)
    if "body" in changed:
        changed["body"] = without_references(changed["body"])
    if "comments" in changed:
        changed["comments"] = list(map(_without_references, changed["comments"]))
    return changed


def _check_requirements(name: str, grant: WriteGrant, item: Mapping[str, Any]) -> None:
    """Raise NotGranted unless the item has the title and the labels that the grant asks for."""
    if not item["title"].startswith(grant.required_title_prefix):
        raise NotGranted(
            f"{name} may go only to items whose title starts with {grant.required_title_prefix!r}."
        )
    present = {label["name"].lower() for label in item.get("labels", ())}
    if not present.issuperset(map(str.lower, grant.required_labels)):
        raise NotGranted(f"{name} may go only to items labelled {' and '.join(grant.required_labels)}.")


def _check_types(name: str, arguments: Mapping[str, Any]) -> None:
    action = action_named(name)
    place = {"repo": TEXT, "number": NUMBER} if WRITES[name].item else {"repo": TEXT}
    schema = {
        "properties": {**action.required, **action.optional, **place},
        "required": list(action.required),
        "additionalProperties": False,
    }
    for error in Draft7Validator(schema).iter_errors(dict(arguments)):
        where = ".".join(map(str, (name, *error.absolute_path)))
        # The value is not quoted, since it may hold a secret.
        problem = f"must be of type {error.validator_value}" if error.validator == "type" else error.message
        raise WriteRefused(f"{where}: {problem if len(problem) <= _MAX_QUOTE_LENGTH else 'is not valid'}.")


def _read_item(github: GitHub, number: int, kind: ItemKind) -> Mapping[str, Any]:
    """Return the item as GitHub has it. It must be of the kind that the write is for."""
    missing = WriteRefused(f"{github.repository} has no {kind} #{number}.")
    try:
        if kind == "discussion":
            item: Mapping[str, Any] | None = read_discussion(github, number)
        else:
            item = github.call("GET", f"/{'pulls' if kind == 'pull request' else 'issues'}/{number}")
    except ServiceError as error:
        if error.status in (404, 410):
            raise missing from None
        raise
    if item is None or (kind == "issue" and "pull_request" in item):
        raise missing
    return item
