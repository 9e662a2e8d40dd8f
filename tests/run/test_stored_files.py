import os

from hypothesis import given
from hypothesis import strategies as st

from runner.git.files import Node
from runner.git.links import is_within
from runner.run.stored_files import StoredFiles

# These sort on both sides of "/", and the last two sort differently as text and as bytes.
PATHS = st.lists(st.text("a0.- \t\udcff\uffff", min_size=1, max_size=2), min_size=1, max_size=3).map("/".join)
NODES = st.builds(
    Node, st.sampled_from(["100644", "100755", "120000", "160000"]), st.sampled_from(["1", "2"])
)


@given(st.dictionaries(PATHS, NODES), st.dictionaries(PATHS, st.none() | NODES), PATHS)
def test_it_answers_as_a_parsed_index_would(before, changes, other):
    rows = (f"{before[path].mode} {before[path].id} 0\t{path}\0" for path in sorted(before, key=os.fsencode))
    stored = StoredFiles(os.fsencode("".join(rows))).updated(changes)
    nodes = {path: node for path, node in (before | changes).items() if node}
    assert dict(stored) == nodes
    assert len(stored) == len(nodes)
    assert set(stored.submodules) == {path for path, node in nodes.items() if node.mode == "160000"}
    for root in (other, *(path.partition("/")[0] for path in nodes)):
        assert stored.get(root) == nodes.get(root)
        assert stored.has_folder(root) == any(path.startswith(f"{root}/") for path in nodes)
        assert stored.files([root]) == sorted(
            path for path in nodes if nodes[path].is_file and is_within(path, root)
        )
