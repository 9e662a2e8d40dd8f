"""Changes queues inside an open transaction, with all that follows from an occurrence's end.

An end may fire the routine's followers, owe a post, or escalate to another routine. All of that goes in the
same transaction, so that no crash can save one part without the rest.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from runner.git.remote import Remote, Snapshot
from runner.git.tree import CommitTree
from runner.ledger.submission import Submission
from runner.occurrences import followers
from runner.occurrences.fire import MAX_CHAIN, TOO_DEEP, Fire
from runner.occurrences.followers import PassedResult
from runner.occurrences.model import Occurrence, read_states
from runner.occurrences.queue import RoutineQueue
from runner.routine.definitions import Definitions
from runner.routine.event_need import missing_event_problem
from runner.routine.input_filling import input_problems, with_delivery_for
from runner.routine.model import Routine
from runner.state.store import Transaction

if TYPE_CHECKING:
    from runner.routine.fleet import Fleet


class QueueEditor:
    """Opens queues for a change, and saves them to the transaction. `service.queue_editor` makes one."""

    def __init__(
        self,
        *,
        definitions: Definitions,
        remote: Remote,
        env: Mapping[str, str],
        open_queue: Callable[[Transaction, str, Routine | None], RoutineQueue],
        remote_fleet: Callable[[Snapshot], "Fleet"],
        stage_run_posts: Callable[..., None],
    ) -> None:
        self._definitions = definitions
        self._remote = remote
        self._env = env
        self._open_queue = open_queue
        self._remote_fleet = remote_fleet
        self._stage_run_posts = stage_run_posts

    @contextmanager
    def editing(self, tx: Transaction, name: str, routine: Routine | None = None) -> Iterator[RoutineQueue]:
        """Give the block a routine's queue. Then save it, post its red skips and tell its followers."""
        queue = self._open_queue(tx, name, routine)
        queue.prune()
        yield queue
        results = followers.results_to_pass_on(queue, self._fleet_for_after(tx)) if queue.ended else []
        queue.save()
        for occurrence in queue.with_stopped_batches:
            # Few ticks meet such an attempt, and the others start faster without the agent's code.
            from runner.occurrences.stopped_batches import clear_stopped_batches

            tx.this_try.after_saving(partial(clear_stopped_batches, self._env, occurrence))
        if results:
            self._tell_followers(tx, queue.name, results)
        for skipped in queue.skips_to_post():
            if queue.routine:
                self.stage_posts(tx, queue.routine, skipped.occurrence, Submission(skipped.entry))

    def enqueue(self, tx: Transaction, fire: Fire) -> str | None:
        """Queue a fire inside an open transaction, or return why it will not run.

        The fire's text is stored in Git, so it must be the runner's or an agent's, and never an event's.
        """
        assert fire.payload is None, "a payload stays with its receiver, which calls dispatch"
        if fire.depth > MAX_CHAIN:
            return TOO_DEEP
        routine = self._definitions.fleet.routines.get(fire.routine)
        if routine is None:
            return f"there is no valid routine named {fire.routine!r}"
        refused_inputs = input_problems(routine, fire.inputs)
        if refused_inputs:
            return refused_inputs[0]
        needs_event = missing_event_problem(routine, fire.text, fire.inputs)
        if needs_event:
            return needs_event
        state = read_states(tx, [routine.name]).get(routine.name)
        if state and state.unreadable:
            return state.unreadable
        with self.editing(tx, routine.name, routine) as queue:
            if queue.known_run(fire.occurrence):
                return None
            occurrence = queue.new_occurrence(fire)
            occurrence.text = fire.text and queue.redactor.text(fire.text)
            queue.add([occurrence])
        skipped = queue.skipped.get(occurrence.run_id)
        return skipped.reason.why if skipped else None

    def stage_posts(
        self,
        tx: Transaction,
        routine: Routine,
        occurrence: Occurrence,
        submission: Submission,
    ) -> None:
        """Put an ended occurrence's posts in the outbox, and queue the routine that it escalates to."""
        entry = submission.entry

        def escalate(target: str, text: str) -> str | None:
            fire = Fire(target, f"escalation-{entry.run_id}", "escalation", text, depth=occurrence.depth + 1)
            return self.enqueue(tx, fire)

        # A skipped occurrence and a kept result come here with the routine as its file has it.
        routine = with_delivery_for(routine, occurrence.inputs)
        self._stage_run_posts(tx, routine, submission, places=occurrence.places, escalate=escalate)

    def _tell_followers(self, tx: Transaction, sender: str, results: Sequence[PassedResult]) -> None:
        """Give these results of the routine `sender` to each enabled routine that follows it."""
        fleet = self._fleet_for_after(tx)
        valid_routines = self._remote_fleet(tx.snapshot).routines
        routines = {}
        for follower in fleet.dependencies.followers_of(fleet.former.current(sender)):
            routine = fleet.routines.get(follower)
            if routine is None or routine.enabled:
                # An old checkout may not know of the follower's move, but its first name is always right.
                routines[tx.names.current(fleet.former.first(follower))] = valid_routines.get(follower)
        states = read_states(tx, routines)
        for name, routine in routines.items():
            # A damaged document stops only its own routine, and drift reports it.
            if name in states and states[name].unreadable:
                continue
            with self.editing(tx, name, routine) as queue:
                for passed in results:
                    followers.receive(queue, fleet, sender, passed)

    def _fleet_for_after(self, tx: Transaction) -> "Fleet":
        """Return the fleet that says what follows what. A broken file counts there as it last was valid."""
        fleet = self._remote_fleet(tx.snapshot)
        tree = self._definitions.tree
        commit = (
            tree.commit if isinstance(tree, CommitTree) else tx.snapshot.refs.get(tx.snapshot.default_branch)
        )
        if not fleet.unresolved_paths or commit is None:
            return fleet
        # A fleet with no broken file never gets here, and starts faster without the code that reads history.
        from runner.routine.last_valid import fleet_with_last_valid_files

        return fleet_with_last_valid_files(
            self._remote, commit, self._definitions.config_path, fleet.unresolved_paths
        )
