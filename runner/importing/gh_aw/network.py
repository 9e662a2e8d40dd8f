"""Carries over `network` as an allow-list that has no host which the original could not reach."""

import re

from runner.importing.draft import ImportDraft
from runner.importing.source import CannotCarry, SourceKey
from runner.network.presets import PRESETS

# The original can always reach these, unless it has no network at all.
_ALWAYS = ("github.com", "raw.githubusercontent.com")
# Each ecosystem becomes its registries and the sources of its toolchain.
ECOSYSTEMS = {
    **{name: (name,) for name in ("dotnet", "github", "go", "java", "node", "ruby", "rust")},
    # The preset of this name has a host for uv, which the original's list lacks.
    "python": ("pypi.org", "files.pythonhosted.org", "conda.anaconda.org", "repo.anaconda.com"),
    "defaults": ("json-schema.org", "json.schemastore.org", "archive.ubuntu.com", "security.ubuntu.com"),
    "bazel": ("releases.bazel.build", "mirror.bazel.build", "bcr.bazel.build"),
    "clojure": ("clojars.org", "repo.clojars.org"),
    "containers": ("ghcr.io", "*.docker.io", "*.docker.com", "quay.io", "gcr.io", "mcr.microsoft.com"),
    "dart": ("pub.dev", "storage.googleapis.com"),
    "deno": ("deno.land", "jsr.io"),
    "elixir": ("hex.pm", "*.hex.pm"),
    "fonts": ("fonts.googleapis.com", "fonts.gstatic.com"),
    "haskell": ("haskell.org", "*.haskell.org"),
    "julia": ("julialang.org", "*.julialang.org", "storage.julialang.net"),
    "kotlin": ("download.jetbrains.com", "packages.jetbrains.team", "maven.pkg.jetbrains.space"),
    "latex": ("ctan.org", "*.ctan.org", "tug.org", "*.tug.org"),
    "lean": ("lean-lang.org", "*.lean-lang.org", "leanprover.github.io"),
    "linux-distros": (
        "deb.debian.org",
        "security.debian.org",
        "dl-cdn.alpinelinux.org",
        "dl.fedoraproject.org",
    ),
    "local": (),  # The sandbox has a loopback of its own.
    "lua": ("luarocks.org",),
    "ocaml": ("ocaml.org", "opam.ocaml.org", "erratique.ch"),
    "perl": ("cpan.org", "*.cpan.org", "metacpan.org", "*.metacpan.org"),
    "php": ("packagist.org", "repo.packagist.org", "getcomposer.org"),
    "playwright": ("cdn.playwright.dev", "playwright.download.prss.microsoft.com"),
    "r": ("r-project.org", "*.r-project.org", "cran.rstudio.com"),
    "scala": ("repo.scala-sbt.org", "repo.typesafe.com", "jitpack.io"),
    "swift": ("swift.org", "download.swift.org", "cdn.cocoapods.org"),
    "terraform": ("releases.hashicorp.com", "registry.terraform.io"),
    "zig": ("ziglang.org",),
}
_PORTS = {None: "", "https": ":443", "http": ":80"}
_DOMAIN = re.compile(r"(?:(https?)://)?(?:\*\.)?((?:[a-z0-9-]+\.)+[a-z][a-z0-9-]*)/?")


def carry_network(key: SourceKey, draft: ImportDraft) -> None:
    """Set `network`. It is left unset, which means none, if some limit on it cannot be carried over."""
    with draft.attempt(key, ("network",)):
        if key.value == {}:
            return
        firewall = key.get("firewall")
        if not firewall.is_on(default=True):
            draft.leave(firewall, "opens the whole network, and the routine keeps to its list")
        entries: list[str] = []
        allowed = key.get("allowed") if key.is_mapping else key
        for item in allowed.items():
            with draft.attempt(item):
                entries += _entries(item)
        if allowed.value is None:
            entries += ECOSYSTEMS["defaults"]
        if "github" not in entries and allowed.value != []:
            entries += _ALWAYS
        for item in key.get("blocked").items():
            entries = _without(entries, item)
        if entries and not draft.leave_unread(key, ("network",)):
            draft.extend("network", *entries)


def _entries(item: SourceKey) -> tuple[str, ...]:
    name = item.text().strip().lower()
    if name in ECOSYSTEMS:
        return ECOSYSTEMS[name]
    if name == "localhost":
        return ECOSYSTEMS["local"]
    domain = _DOMAIN.fullmatch(name)
    if not domain:
        raise CannotCarry(item, f"has {name!r}, whose hosts the import does not know; list those it needs")
    # The original lets a domain stand for all that is below it too.
    host = domain[2] + _PORTS[domain[1]]
    return host, f"*.{host}"


def _without(entries: list[str], item: SourceKey) -> list[str]:
    """Return the entries that do not reach what the item blocks, which includes all below each domain."""
    blocked = {_domain(host) for entry in _entries(item) for host in PRESETS.get(entry, [entry])}
    kept = []
    for entry in entries:
        hosts = PRESETS.get(entry, [entry])
        if any(
            name.endswith(host[1:].partition(":")[0]) for host in hosts if "*" in host for name in blocked
        ):
            raise CannotCarry(item, "blocks part of an allowed domain, and an allow-list has no exceptions")
        open_hosts = [
            host for host in hosts if not f".{_domain(host)}".endswith(tuple(f".{n}" for n in blocked))
        ]
        kept += [entry] if len(open_hosts) == len(hosts) else open_hosts
    return kept


def _domain(entry: str) -> str:
    return entry.removeprefix("*.").partition(":")[0]
