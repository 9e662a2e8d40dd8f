"""What a repository's files define at one moment: its config and its routines."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from runner.git.links import is_within
from runner.git.tree import Tree
from runner.routine.config import CONFIG_FILE, Config, Storage, load_config, read_storage

if TYPE_CHECKING:
    from runner.routine.fleet import Fleet


class Definitions:
    """The config and routines in `tree`, which is a commit or the user's checkout.

    Each part is read when it is first used, so that a command pays only for what it needs.
    """

    def __init__(self, tree: Tree, config_path: str = CONFIG_FILE) -> None:
        self.tree = tree
        self.config_path = config_path

    @cached_property
    def config(self) -> Config:
        return load_config(self.tree, self.config_path)

    @cached_property
    def storage(self) -> Storage:
        """Where the ledger and the state are kept. This can be read even if the rest of the config cannot."""
        if self.config_path == CONFIG_FILE:
            return read_storage(self.tree)
        return self.config.storage

    @cached_property
    def fleet(self) -> "Fleet":
        # `routine-digest emit` reads no routine, and starts faster without the parser.
        from runner.routine.fleet import load_fleet

        return load_fleet(self.tree, self.config)

    @property
    def is_fleet_loaded(self) -> bool:
        return "fleet" in vars(self)

    @cached_property
    def source_paths(self) -> list[str]:
        """The paths that the definitions are read from, with the targets of any links among them."""
        roots = [self.config_path, self.config.routines_dir]
        link_targets = [path for root in roots for path in self.tree.linked(root)]
        included = [
            path for path in self.fleet.included_paths if not is_within(path, self.config.routines_dir)
        ]
        return [*roots, *link_targets, *included]

    def outputs_of(self, name: str) -> Sequence[str]:
        """Return the globs that a routine may publish to. A routine with no file gets the default."""
        routine = self.fleet.routines.get(self.storage.names.current(name))
        if routine is None:
            return (f"reports/{name}/**",)
        # The reason is the same as in `fleet`.
        from runner.routine.input_filling import possible_globs

        return [glob for pattern in routine.outputs for glob in possible_globs(pattern, routine.inputs)]

    def for_same_files_in(self, tree: Tree) -> "Definitions":
        """Return the definitions of a tree whose `source_paths` are unchanged, without reading them again."""
        definitions = Definitions(tree, self.config_path)
        definitions.config = self.config
        definitions.storage = self.storage
        definitions.fleet = self.fleet
        definitions.source_paths = self.source_paths
        return definitions

    def with_config(self, config: Config) -> "Definitions":
        """Return the same routines under another config."""
        definitions = Definitions(self.tree, self.config_path)
        definitions.config = config
        definitions.storage = config.storage
        definitions.fleet = self.fleet
        return definitions
