"""Rules of the code's layout that import-linter cannot state."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

SOURCE = Path(__file__).parents[1] / "runner"


def test_each_public_class_name_is_used_once():
    names = Counter(
        node.name
        for path in SOURCE.rglob("*.py")
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []


def test_few_modules_take_a_whole_project():
    graph = grimp.build_graph("runner", cache_dir=None)
    assert 0 < len(graph.find_modules_that_directly_import("runner.project")) <= 31


def test_few_modules_open_transactions_on_occurrences():
    opening = {
        path.stem
        for path in (SOURCE / "occurrences").glob("*.py")
        if re.search(r"\btransact(_and_land)?\(", path.read_text())
    }
    assert opening == {"service", "claiming", "lease", "finish"}


def test_no_module_imports_itself_through_others_even_lazily():
    graph = grimp.build_graph("runner", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)
