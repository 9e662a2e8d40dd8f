"""Sets up the place where one attempt works: its checkout, its shells and the agent's tools."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from runner.agent.memory import Memory
from runner.agent.tools.tool import Tool
from runner.baseline.cache import cache_folder, open_entry
from runner.clock import Deadline
from runner.git.files import Node
from runner.git.remote import Remote
from runner.ledger.submission import FileChange
from runner.network.allow_list import AllowList
from runner.process import Finished
from runner.redact import Redactor
from runner.routine import tool_table
from runner.routine.model import Routine
from runner.routine.setup import Setup
from runner.run import outputs, scripts
from runner.run.attempt import Attempt
from runner.run.baseline import Baseline
from runner.run.changes import Changes
from runner.run.checkout import Checkout, check_out
from runner.run.checkout_cache import CheckoutCache
from runner.run.fetching import with_fetched
from runner.run.reviewed_files import reviewed_files
from runner.run.saved_baseline import SavedBaseline, in_place_of
from runner.run.source import Source
from runner.run.timeline import Timeline
from runner.sandbox.limits import ResourceLimits
from runner.sandbox.shell import Sandbox
from runner.sandbox.time_zone import tz_value
from runner.temporary import temporary_folder
from runner.transcript.key_file import own_key_files

if TYPE_CHECKING:
    from runner.run.agent_tools import AgentTools


class Shells:
    """Opens the shells in which a routine's scripts and its agent's commands run."""

    def __init__(self, routine: Routine, env: Mapping[str, str], remote: Remote, timeline: Timeline) -> None:
        self._timeline = timeline
        self._routine = routine
        self._remote = remote
        # A script's `date` must name the same day as the schedule and the prompt do.
        self.env = {**env, "TZ": tz_value(routine.timezone)}

    def open(self, checkout: Checkout, *, isolated: bool, with_secrets: bool = True) -> Sandbox:
        """Return a shell at the checkout's root. An isolated one cannot see the user's own clone."""
        secrets = self._routine.secrets if with_secrets else ()
        return self._open(checkout, isolated, secrets, self._routine.network)

    def open_for_script(self, checkout: Checkout) -> Sandbox:
        """Return a shell for `gate` or `command`, which are trusted not to hide what they change."""
        return self._open(checkout, False, self._routine.secrets, self._routine.network, is_reviewed=True)

    def open_for_setup(self, checkout: Checkout, setup: Setup) -> Sandbox:
        """Return a shell with the network and secrets of `setup`, in place of the routine's."""
        return self._open(checkout, self._routine.sandboxed, setup.secrets, setup.network)

    def _open(
        self,
        checkout: Checkout,
        isolated: bool,
        secrets: Sequence[str],
        network: bool | AllowList,
        *,
        is_reviewed: bool = False,
    ) -> Sandbox:
        repository = self._remote.repository
        return Sandbox(
            checkout.root,
            env=self.env,
            secrets=secrets,
            network=network,
            isolated=isolated,
            read_only=checkout.read_only,
            hidden=[repository.root, repository.git_dir, cache_folder(self.env), *own_key_files(self.env)],
            home=checkout.home,
            git_secrets=self._remote.secrets() if secrets else (),
            on_refusal=partial(self._timeline.note, "network", ok=False),
            before_command=(lambda: None) if is_reviewed else checkout.distrust_watch,
            settings=self._routine.env,
            limits=ResourceLimits(self._routine.budget.max_memory_mb, self._routine.budget.max_disk_mb),
        )


class RunEnvironment(NamedTuple):
    """An open checkout, with the means to work in it and to see what the work changed."""

    routine: Routine
    source: Source
    checkout: Checkout
    baseline: Baseline
    saved_baseline: SavedBaseline
    shells: Shells
    tools: "AgentTools | None"  # A `command` has none.
    deadline: Deadline
    resumed: Sequence[FileChange]  # These come from a checkpoint, and go into the checkout after `setup`.
    redactor: Redactor  # This one knows which secrets the run could have reached.
    isolates_scripts: bool  # In an eval, `gate` and `command` are sandboxed too.

    def changes(self) -> Changes:
        """Look at the checkout afresh, and return what the run has changed so far."""
        collector = outputs.Collector(
            routine=self.routine,
            source=self.source,
            checkout=self.checkout,
            baseline=self.baseline,
            redactor=self.redactor,
            written=self.tools.written if self.tools else set(),
            resumed=self.resumed,
        )
        return collector.collect()

    def run_script(self, script: str, variables: Mapping[str, str]) -> Finished:
        """Run `gate` or `command`. They are not isolated, as they are reviewed code that no model wrote."""
        if self.isolates_scripts:
            return self._run_isolated(script, variables)
        reviewed = self.source.reviewed
        with ExitStack() as stack:
            if reviewed:
                reviewed = with_fetched(reviewed, self.routine, self.shells.env)
                checkout = self.checkout
                stack.enter_context(
                    reviewed_files(reviewed, self.routine.outputs, checkout.folder, checkout.cache)
                )
            shell = stack.enter_context(self.shells.open_for_script(self.checkout))
            return shell.run(script, self.deadline, output_limit=scripts.OUTPUT_LIMIT, extra_env=variables)

    def _run_isolated(self, script: str, variables: Mapping[str, str]) -> Finished:
        with self.shells.open(self.checkout, isolated=True) as shell:
            # The files that the variables name lie outside the sandbox.
            copies = {
                name: shell.add_temporary_file(name.lower(), Path(value).read_bytes())
                for name, value in variables.items()
                if name.endswith("_FILE")
            }
            extra_env = {**variables, **copies}
            return shell.run(script, self.deadline, output_limit=scripts.OUTPUT_LIMIT, extra_env=extra_env)

    def verify(
        self, script: str, changes: Sequence[FileChange], proposal: Mapping[str, Node | None]
    ) -> Finished:
        """Run `verify` on the baseline, an open proposal's files and `changes`, and nothing else."""
        with (
            self.fresh_checkout(changes, proposal),
            self.shells.open(self.checkout, isolated=self.routine.sandboxed, with_secrets=False) as shell,
        ):
            # `git status` cannot tell the run's changes from the baseline. No such path has a line break.
            paths = sorted(change.path for change in changes)
            listing = "".join(f"{path}\n" for path in paths).encode()
            variables = {"ROUTINE_CHANGES_FILE": shell.add_temporary_file("routine_changes_file", listing)}
            return shell.run(script, self.deadline, output_limit=scripts.OUTPUT_LIMIT, extra_env=variables)

    @contextmanager
    def fresh_checkout(
        self, changes: Sequence[FileChange], proposal: Mapping[str, Node | None]
    ) -> Iterator[None]:
        """For the block, the checkout and $HOME hold the commit, the baseline as it was left and these files.

        The run's own files are back afterwards. No tool may be in use meanwhile.
        """
        with temporary_folder("verify", parent=self.checkout.folder) as folder:
            fresh = check_out(
                self.source,
                self.routine.outputs,
                folder,
                proposes=self.routine.keeps_edits,
                cache=self.checkout.cache,
            )
            with closing(fresh), self.saved_baseline.lent_to(folder):
                fresh.distrust_watch()
                fresh.add_proposed(self.source, proposal)
                fresh.apply(fresh.smudged(changes))
                with in_place_of(self.checkout.folder, folder):
                    yield


@contextmanager
def open_environment(
    attempt: Attempt, source: Source, memory: Memory, shells: Shells, make_routines_tool: Callable[[], Tool]
) -> Iterator[RunEnvironment]:
    """Check the source out, and open the agent's tools.

    Raises RunnerError if the checkout, the sandbox, a skill or an MCP server cannot be opened.
    """
    routine = attempt.routine
    redactor = _redactor_for(routine, attempt.redactor)
    if source.reviewed:
        attempt.options = replace(attempt.options, writes_setup_cache=False)
    with ExitStack() as stack:
        checkout, saved_baseline = stack.enter_context(_checked_out(attempt, source, shells.env))
        baseline = Baseline(checkout, routine.outputs)
        tools = None
        if not routine.command:
            from runner.run.agent_tools import open_agent_tools  # A `command` starts faster without them.

            shell = stack.enter_context(shells.open(checkout, isolated=routine.sandboxed))
            tools = stack.enter_context(
                open_agent_tools(
                    attempt,
                    source,
                    checkout,
                    baseline,
                    shell=shell,
                    env=shells.env,
                    redactor=redactor,
                    memory=memory,
                    make_routines_tool=make_routines_tool,
                )
            )
        yield RunEnvironment(
            routine=routine,
            source=source,
            checkout=checkout,
            baseline=baseline,
            saved_baseline=saved_baseline,
            shells=shells,
            tools=tools,
            deadline=attempt.deadline,
            resumed=_resumed(attempt, checkout),
            redactor=redactor,
            isolates_scripts=attempt.options.offline is not None,
        )


@contextmanager
def _checked_out(
    attempt: Attempt, source: Source, env: Mapping[str, str]
) -> Iterator[tuple[Checkout, SavedBaseline]]:
    """Yield a checkout whose changes are deleted afterwards. It is inside the cache if `setup` has one."""
    routine = attempt.routine
    # An eval's cases run side by side, and each would leave a checkout behind.
    is_cached = not attempt.options.offline
    cache = CheckoutCache(env, source.remote.url, source.left_out, routine.outputs) if is_cached else None
    with ExitStack() as stack:
        entry = None
        if routine.setup and routine.setup.cache:
            try:
                entry = stack.enter_context(open_entry(env, source.remote.url, routine.name))
            except OSError as error:
                attempt.timeline.note("setup", f"not cached, as ROUTINE_CACHE_DIR cannot be used: {error}")
        if entry:
            folder = entry.run_folder
        else:
            parent = cache.place_for_run(routine.budget.max_disk_mb << 20) if cache else None
            folder = stack.enter_context(temporary_folder("run", parent))
        checkout = check_out(source, routine.outputs, folder, proposes=routine.keeps_edits, cache=cache)
        stack.callback(checkout.close)
        # This closes first, as it takes its files back out of the checkout.
        saved_baseline = SavedBaseline(folder, entry, attempt.deadline)
        stack.callback(saved_baseline.close, may_write=attempt.options.writes_setup_cache)
        yield checkout, saved_baseline


def _resumed(attempt: Attempt, checkout: Checkout) -> list[FileChange]:
    """Return the files of any checkpoint, in the form that they have in a checkout."""
    checkpoint = attempt.lease.checkpoint
    # The routine may have become a `command` since, which must not run what an agent wrote.
    if checkpoint is None or attempt.routine.command:
        return []
    return checkout.smudged(attempt.resumed.outputs) if checkpoint.is_cleaned else attempt.resumed.outputs


def _redactor_for(routine: Routine, redactor: Redactor) -> Redactor:
    """Return a redactor that knows which secrets this run can reach.

    A run with a process outside the sandbox can reach all of the runner's environment.
    """
    has_open_shell = tool_table.runs_shell(routine.tools) and not routine.sandboxed
    reaches_environment = bool(routine.gate or routine.command or has_open_shell)
    return redactor.for_run(routine.all_secrets, reaches_environment=reaches_environment)
