"""Reads routines.config.json, which holds the settings that all of a repository's routines share."""

import posixpath
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from runner.channels.registry import CHANNEL_TYPES, secret_variables
from runner.clock import parse_instant
from runner.errors import RunnerError
from runner.git.tree import Tree
from runner.renames import Renames
from runner.routine.jsonfile import MAX_JSON_BYTES, read_json_object
from runner.routine.leaks import report_leaks
from runner.routine.problems import FileReport, UnreadableFile, read_file
from runner.routine.schema_check import check_fields, suggest_key
from runner.routine.schemas import config_schema, defaults_of, model_id
from runner.routine.transcript_settings import TranscriptSettings, read_transcript_settings
from runner.text import decode_file

CONFIG_FILE = "routines.config.json"
_STORAGE_KEYS = ("ledger", "statePrefix", "formerNames")


class Storage(NamedTuple):
    """Where the ledger and the shared state are kept."""

    ledger_dir: str
    ledger_branch: str | None  # None stands for the remote's default branch.
    state_prefix: str  # This ends in "/".
    names: Renames = Renames()
    keep_days: int = 90  # Records leave the branch's tip after this long.


class Workspace(NamedTuple):
    """What the routines in one folder may use, and what they may spend together."""

    channels: tuple[str, ...] = ()
    mcp_servers: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    repositories: tuple[str, ...] = ()
    daily_usd: float | None = None
    monthly_usd: float | None = None


class Trust(NamedTuple):
    """The text around a signed trust spec, and the variables that hold its secret and allowed issuers."""

    start: str
    end: str
    secret_env: str
    issuers_env: str


class Listed(NamedTuple):
    """An entry of the config's `routines`. If it is invalid, `problem` says why and the config loads."""

    name: str
    max_age_hours: float | None
    starts_after: datetime | None
    problem: str | None


class Config(NamedTuple):
    """The config with its defaults filled in. config.schema.json describes each setting."""

    present: bool  # This is false if the repository has no config file.
    routines_dir: str
    storage: Storage
    defaults: Mapping[str, Any]
    min_interval_minutes: int
    grace_minutes: int
    compliance: str | None
    prices: Mapping[str, Mapping[str, float]]
    daily_usd: float | None
    monthly_usd: float | None
    pause_after_failures: int
    lease_seconds: float
    max_concurrent_runs: int
    channels: Mapping[str, Mapping[str, Any]]
    channel_lists: Mapping[str, list[str]]  # These are the entries of `channels` that list other channels.
    connectors: Mapping[str, Mapping[str, Any]]
    workspaces: Mapping[str, Workspace]
    trust: Trust
    transcripts: TranscriptSettings
    max_eval_usd: float  # One `/eval` comment may spend this much.
    public: bool
    fire_url: str | None
    heartbeat_url_env: str | None
    alerts: str | None
    install: str | None
    actions: Mapping[str, Any]  # This has the schema's keys, with their defaults filled in.
    listed: tuple[Listed, ...]

    def secret_names(self) -> list[str]:
        """Return the environment variables that the config names as holding secrets."""
        names = {self.trust.secret_env, self.heartbeat_url_env}
        names.update(secret_variables(self.channels))
        names.update(connector.get("secretEnv") for connector in self.connectors.values())
        for workspace in self.workspaces.values():
            names.update(workspace.secrets)
        return sorted(name for name in names if name)

    def channel_names(self) -> list[str]:
        """Return the configured channels and the channel types, since a type's name works as a channel."""
        return [*self.channels, *self.channel_lists, *CHANNEL_TYPES]


def load_config(tree: Tree, path: str = CONFIG_FILE) -> Config:
    """Return the config, or the defaults if there is no file. Raises RunnerError with all its errors."""
    config, report = check_config(tree, path)
    _raise_errors(report)
    return config


def check_config(tree: Tree, path: str = CONFIG_FILE) -> tuple[Config, FileReport]:
    """Return a config made of the valid settings, and a report of the problems with the others."""
    report = FileReport(path)
    content = None
    try:
        content = read_file(tree, path)
        data = read_json_object(content, report)
    except UnreadableFile as error:
        report.problems.append(error.problem)
        data = {}
    report_leaks(decode_file((content or b"")[:MAX_JSON_BYTES], errors="replace"), report)
    entries = data.pop("routines") if isinstance(data.get("routines"), list) else []
    listed = tuple(_listed(entry, index, report) for index, entry in enumerate(entries))
    config = _build(_settings(data, report), content is not None, listed, report)
    _check_default_timer(config.defaults, report)
    _check_former_names(config.storage.names, report)
    folders = (config.routines_dir, config.storage.ledger_dir)
    if posixpath.commonpath(folders) in folders:
        where = ("routinesDir",) if "routinesDir" in data else ("ledger", "dir")
        report.error(where, "routinesDir and ledger.dir overlap; give each a folder of its own")
    return config, report


def read_storage(tree: Tree) -> Storage:
    """Read only the storage settings, so that an error elsewhere does not keep a result from being saved."""
    report = FileReport(CONFIG_FILE)
    data = read_json_object(read_file(tree, CONFIG_FILE), report)
    fields = config_schema()["properties"]
    if data.get("ledger") == {"dir": fields["ledger"]["properties"]["dir"]["default"]}:
        # This only repeats the default, so `emit` need not wait for the validator to load.
        del data["ledger"]
    # A misspelt key counts as the one that was meant, or results would quietly go elsewhere.
    meant = {key: key if key in fields else suggest_key(key, tuple(fields)) for key in data}
    settings = _settings({key: data[key] for key in data if meant[key] in _STORAGE_KEYS}, report)
    _raise_errors(report)
    return _storage(settings)


def _raise_errors(report: FileReport) -> None:
    if report.errors:
        raise RunnerError("\n".join([f"{report.path} is not valid:", *map(str, report.errors)]))


def _settings(data: dict[str, Any], report: FileReport) -> dict[str, Any]:
    """Return every setting under the schema's name for it. An invalid one gets its default."""
    schema = config_schema()
    fields = schema["properties"]
    defaults = data.pop("defaults") if isinstance(data.get("defaults"), dict) else {}
    settings = defaults_of(schema) | check_fields(data, schema, report).valid
    settings["defaults"] = check_fields(defaults, fields["defaults"], report, ("defaults",)).valid
    for key in ("ledger", "trust", "budget", "actions", "transcripts", "evals"):
        settings[key] = defaults_of(fields[key]) | (settings[key] or {})
    return settings


def _check_default_timer(defaults: Mapping[str, Any], report: FileReport) -> None:
    """Report a bad default schedule here, since it has no line in the routines that inherit it."""
    if defaults.keys() & {"timezone", "schedule", "at"}:
        # The schedule parser is slow to import, and most configs set no default schedule.
        from runner.routine.timing import read_timing

        read_timing(defaults, report, ("defaults",))


def _check_former_names(names: Renames, report: FileReport) -> None:
    """Report a name that `formerNames` gives to two routines, as they would share leases and history."""
    holders: dict[str, str] = {}
    for present, former in names.former.items():
        for name in (*former, present):
            holder = holders.setdefault(name, present)
            if holder != present:
                message = f"formerNames gives {name} to both {holder} and {present}; keep it under one"
                report.error(("formerNames", present), message)


def _storage(settings: Mapping[str, Any]) -> Storage:
    ledger = settings["ledger"]
    prefix = settings["statePrefix"].rstrip("/") + "/"
    refs = prefix if prefix.startswith("refs/") else f"refs/heads/{prefix}"
    names = Renames(settings["formerNames"] or {})
    return Storage(posixpath.normpath(ledger["dir"]), ledger["branch"], refs, names, int(ledger["keepDays"]))


def _build(
    settings: Mapping[str, Any], present: bool, listed: tuple[Listed, ...], report: FileReport
) -> Config:
    trust = settings["trust"]
    storage = _storage(settings)
    channels = settings["channels"] or {}
    return Config(
        present=present,
        routines_dir=posixpath.normpath(settings["routinesDir"]),
        storage=storage,
        defaults=settings["defaults"],
        min_interval_minutes=int(settings["minIntervalMinutes"]),
        grace_minutes=int(settings["graceMinutes"]),
        compliance=model_id(settings["compliance"]) if settings["compliance"] else None,
        prices={model_id(model): price for model, price in (settings["prices"] or {}).items()},
        daily_usd=settings["budget"]["dailyUsd"],
        monthly_usd=settings["budget"]["monthlyUsd"],
        pause_after_failures=int(settings["pauseAfterFailures"]),
        lease_seconds=settings["leaseSeconds"],
        max_concurrent_runs=int(settings["maxConcurrentRuns"]),
        channels={name: entry for name, entry in channels.items() if isinstance(entry, dict)},
        channel_lists={name: entry for name, entry in channels.items() if isinstance(entry, list)},
        connectors=settings["connectors"] or {},
        workspaces={name: _workspace(grants) for name, grants in (settings["workspaces"] or {}).items()},
        trust=Trust(trust["start"], trust["end"], trust["secretEnv"], trust["issuersEnv"]),
        max_eval_usd=settings["evals"]["maxCostUsd"],
        transcripts=read_transcript_settings(settings["transcripts"], report),
        public=settings["public"],
        fire_url=settings["fireUrl"],
        heartbeat_url_env=settings["heartbeatUrlEnv"],
        alerts=settings["alerts"],
        install=settings["install"],
        actions=settings["actions"],
        listed=tuple(entry._replace(name=storage.names.current(entry.name)) for entry in listed),
    )


def _workspace(grants: Mapping[str, Any]) -> Workspace:
    budget = grants.get("budget", {})
    return Workspace(
        channels=tuple(grants.get("channels", ())),
        mcp_servers=tuple(grants.get("mcpServers", ())),
        secrets=tuple(grants.get("secrets", ())),
        repositories=tuple(grants.get("repositories", ())),
        daily_usd=budget.get("dailyUsd"),
        monthly_usd=budget.get("monthlyUsd"),
    )


def _listed(entry: Any, index: int, report: FileReport) -> Listed:
    """Read one entry of `routines`. Its warnings go to `report`, but its errors stay with the entry."""
    where = ("routines", index)
    entry_report = FileReport(report.path)
    entry_report.lines = report.lines
    schema = config_schema()["properties"]["routines"]["items"]
    valid, invalid = check_fields(entry if isinstance(entry, dict) else {}, schema, entry_report, where)
    if not valid.get("name") and "name" not in invalid:
        entry_report.error(
            where, 'each entry of routines needs a name, as in {"name": "nightly", "maxAgeHours": 26}'
        )
    starts_after = None
    try:
        starts_after = parse_instant(valid["startsAfter"]) if valid.get("startsAfter") else None
    except RunnerError as error:
        entry_report.error((*where, "startsAfter"), f"startsAfter: {error}")
    report.problems += (problem for problem in entry_report.problems if problem.severity == "warning")
    problem = "; ".join(error.message for error in entry_report.errors) or None
    return Listed(valid.get("name") or f"routines[{index}]", valid.get("maxAgeHours"), starts_after, problem)
