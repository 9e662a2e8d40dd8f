"""Keeps what became of one try at pushing a transaction. Each lost race leads to a new try."""

from collections.abc import Callable


class TransactionTry:
    """The fate of one push, and what waits for it. `Store.transact` fills this in."""

    def __init__(self) -> None:
        self.was_unanswered = False  # The push was sent, and the remote gave no answer.
        self.is_saved = False  # The push is known to have taken effect.
        self._actions: list[Callable[[], None]] = []

    def after_saving(self, action: Callable[[], None]) -> None:
        """Have `action` called if this is the try that takes effect. It must not raise."""
        self._actions.append(action)

    def run_actions_if_saved(self) -> None:
        if self.is_saved:
            for action in self._actions:
                action()
