"""This module runs shell commands with a clean environment, isolated by bubblewrap where that is asked."""

import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from runner import process
from runner.clock import Deadline
from runner.errors import RunnerError
from runner.network.allow_list import AllowList
from runner.sandbox import mounts as sandbox_mounts
from runner.sandbox import network_settings, toolchains, variables
from runner.sandbox.limits import Limiter, ResourceLimits
from runner.sandbox.mounts import Mount
from runner.temporary import temporary_folder

OUTPUT_LIMIT = 1 << 20

# Without --cap-drop, root keeps the power to remount what is read-only.
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--proc", "/proc", "--dev", "/dev")
_TMP = Path("/tmp")
_USER_DATABASE = Path("/etc/passwd")
_PROBE_SECONDS = 30
_OR_GO_WITHOUT = "or set `sandbox: none` to go without isolation"


def problem() -> str | None:
    """Return why commands cannot be isolated on this machine, with the remedy, or None if they can."""
    bwrap = shutil.which("bwrap")
    if bwrap is None:
        remedy = "install it (apt install bubblewrap)" if sys.platform == "linux" else "run on Linux"
        return f"bubblewrap (bwrap) is not installed; {remedy}, {_OR_GO_WITHOUT}"
    probe = [bwrap, *_ISOLATION, *_mount_arguments(sandbox_mounts.system_mounts()), "/bin/sh", "-c", ":"]
    result = process.run(probe, deadline=Deadline(_PROBE_SECONDS), env={})
    if result.returncode:
        return (
            f"bubblewrap cannot start here ({result.stderr.decode(errors='replace').strip()}); allow it user "
            f"namespaces (Ubuntu 24.04 needs an AppArmor profile), {_OR_GO_WITHOUT}"
        )
    return None


class Sandbox:
    """A shell whose commands start in `root`, run one at a time, and share a scratch HOME and TMPDIR.

    `home` is a folder to use as HOME, which outlasts the shell.
    `secrets` names the variables of `env` that commands receive, beyond the basic ones.
    `git_secrets` are the remote's credentials: no variable that holds one is passed on.
    `settings` are further variables, for the command alone. `limits` bound its memory and disk.
    `before_command` is called each time that one is about to start.
    Unless `isolated`, commands get only a clean environment, and the next three arguments do nothing.
    `network` lets commands use all of the network, or the hosts on a list. `on_refusal` is told of each host
    that the list kept from them. `read_only` names further folders that they may read.
    `hidden` names the user's own checkout, which stays out of sight even if it is under /usr or on PATH.
    """

    def __init__(
        self,
        root: Path,
        *,
        env: Mapping[str, str],
        secrets: Sequence[str],
        network: bool | AllowList,
        isolated: bool,
        read_only: Sequence[Path] = (),
        hidden: Sequence[Path] = (),
        home: Path | None = None,
        git_secrets: Iterable[str] = (),
        on_refusal: Callable[[str], None] = lambda _: None,
        before_command: Callable[[], None] = lambda: None,
        settings: Mapping[str, str] | None = None,
        limits: ResourceLimits | None = None,
    ) -> None:
        self.root = root.resolve()
        self.network = network if isolated else True
        self._runner_env = env
        self._on_refusal = on_refusal
        self._before_command = before_command
        self.isolated = isolated
        self._read_only = read_only
        self._settings = settings or {}
        self._limits = limits
        self._toolchains = toolchains.Toolchains(env)
        homes = [Path(home) for home in (env.get("HOME"), os.environ.get("HOME")) if home]
        self._private = [path.resolve() for path in (*homes, *hidden)]
        self._lock = threading.Lock()
        self._cleanup = ExitStack()
        scratch = self._cleanup.enter_context(temporary_folder("scratch"))
        self._scratch = scratch
        self._home = home or scratch / "home"
        self._tmp = scratch / "tmp"
        self._home.mkdir(exist_ok=True)
        self._tmp.mkdir()
        refused = variables.withheld(secrets, env, git_secrets)
        self._env = {
            **variables.basic(env),
            **self._toolchains.variables(),
            **toolchains.java_home_variables(self._home),
            **self._network_variables(env),
            **{name: env[name] for name in secrets if name in env and name not in refused},
            "HOME": str(self._home),
            "TMPDIR": str(_TMP if isolated else self._tmp),
            # Bytecode left in the checkout would count as a change outside `outputs`.
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    def run(
        self,
        command: str,
        deadline: Deadline,
        stdin: bytes = b"",
        output_limit: int = OUTPUT_LIMIT,
        extra_env: Mapping[str, str] | None = None,
    ) -> process.Finished:
        """Run a command until it ends or the deadline does, keeping `output_limit` bytes of its output."""
        if "\0" in command:
            raise RunnerError("a command cannot hold a NUL character")
        self._before_command()
        shell = shutil.which("bash", path="/usr/bin:/bin") or "/bin/sh"
        argv = [shell, "-c", command]
        env = {**self._env, **(extra_env or {})}
        start = partial(self._start, deadline=deadline, stdin=stdin, output_limit=output_limit)
        if not isinstance(self.network, AllowList):
            return start([*_with_settings(self._settings), *argv], env)

        # Most runs have no allow-list, and start faster without the proxy.
        from runner.sandbox.proxy_link import ProxyLink

        with ProxyLink(self.network, self._runner_env) as link:
            to_proxy = link.variables({**env, **self._settings})
            settings = {name: to_proxy.get(name, value) for name, value in self._settings.items()}
            argv = [*link.launcher(), *_with_settings(settings), *argv]
            finished = start(argv, env | to_proxy, pass_fds=[link.descriptor])
        return self._with_refusals(finished, link.proxy.refusals)

    def add_temporary_file(self, name: str, content: bytes) -> str:
        """Put a file in TMPDIR before the first command, and return the path at which commands find it."""
        (self._tmp / name).write_bytes(content)
        return f"{self._env['TMPDIR']}/{name}"

    def close(self) -> None:
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        *,
        deadline: Deadline,
        stdin: bytes,
        output_limit: int,
        pass_fds: Sequence[int] = (),
    ) -> process.Finished:
        def run(until: Deadline, on_start: Callable[[int], None] = lambda _: None) -> process.Finished:
            return process.run(
                [*(self._bubblewrap() if self.isolated else ()), *argv],
                deadline=until,
                env=env,
                # In the checkout, a relative LD_LIBRARY_PATH would load the agent's code into bubblewrap.
                cwd=Path("/") if self.isolated else self.root,
                stdin=stdin,
                output_limit=output_limit,
                tied=not self.isolated,
                pass_fds=pass_fds,
                on_start=on_start,
            )

        with self._lock:
            return self._limiter.run(run, deadline) if self._limiter else run(deadline)

    def _with_refusals(self, finished: process.Finished, refusals: Sequence[str]) -> process.Finished:
        """End the command's stderr with the refusals, since few programs show what a proxy answered."""
        for refusal in refusals:
            self._on_refusal(refusal)
        lines = "".join(f"\n[network: {refusal}]" for refusal in refusals)
        return finished._replace(stderr=finished.stderr + lines.encode())

    def _network_variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return the machine's proxy and certificate settings, as far as the commands can use them."""
        if not self.network:
            return {}
        if self.isolated:
            certificates = network_settings.copy_certificates(env, self._scratch / "certificates")
        else:
            certificates = network_settings.certificate_variables(env)
        if isinstance(self.network, AllowList):
            return certificates  # The runner's own proxy is the only way out.
        return certificates | network_settings.proxy_variables(env)

    @cached_property
    def _limiter(self) -> Limiter | None:
        """It is made for the first command, so that what was put in place before that does not count."""
        if self._limits is None:
            return None
        os.utime(self._scratch)  # This reads the clock that files are stamped with, which lags behind ours.
        return Limiter(self._limits, [self.root, self._home, self._tmp], self._scratch.stat().st_ctime_ns)

    def _bubblewrap(self) -> list[str]:
        """Return the command line that goes before the shell's."""
        self._clear_mount_points()
        arguments = [shutil.which("bwrap") or "bwrap", *_ISOLATION]
        if self.network is True:
            arguments.append("--share-net")
        arguments += _mount_arguments(self._mounts)
        # The empty mounts that hide private folders, and /, become read-only once all below them is mounted.
        covers = [str(mount.target) for mount in self._mounts if mount.option == "--tmpfs"]
        for target in (*covers, "/"):
            arguments += ["--remount-ro", target]
        return [*arguments, "--chdir", str(self.root), "--"]

    @cached_property
    def _mounts(self) -> list[Mount]:
        search_path = self._env["PATH"]
        if isinstance(self.network, AllowList):
            # The runner's own Python opens the proxy's port inside the sandbox.
            search_path += f"{os.pathsep}{Path(sys.executable).resolve().parent}"
        users = self._scratch / "passwd"
        users.write_text(toolchains.user_database(self._home))
        certificates = self._scratch / "certificates"
        mounts = [
            *sandbox_mounts.visible_mounts(search_path, self._private, self._toolchains.paths()),
            Mount(_USER_DATABASE, "--ro-bind", str(users)),
            Mount(network_settings.SANDBOX_CERTIFICATES, "--ro-bind-try", str(certificates)),
            *map(sandbox_mounts.read_only, self._read_only),
            Mount(_TMP, "--bind", str(self._tmp)),
            Mount(self._home, "--bind", str(self._home)),
            Mount(self.root, "--bind", str(self.root)),
        ]
        # A folder must be mounted before anything below it, or it would hide that.
        return sorted(mounts, key=lambda mount: len(mount.target.parts))

    def _clear_mount_points(self) -> None:
        """Remove any link or file that an earlier command left in /tmp where bubblewrap makes a folder."""
        self._tmp.chmod(0o700)
        for mount in self._mounts:
            if mount.target.is_relative_to(_TMP):
                path = self._tmp
                for part in mount.target.relative_to(_TMP).parts:
                    path /= part
                    if path.is_symlink() or path.is_file():
                        path.unlink()
                    elif path.is_dir():
                        path.chmod(0o700)


def _with_settings(settings: Mapping[str, str]) -> list[str]:
    """Return the words that set these variables for the program after them.

    Bubblewrap and the supervisor run outside the sandbox, and must not get one such as LD_PRELOAD.
    """
    if not settings:
        return []
    return ["/usr/bin/env", *(f"{name}={value}" for name, value in settings.items())]


def _mount_arguments(mounts: Iterable[Mount]) -> list[str]:
    return [argument for mount in mounts for argument in mount.arguments()]
