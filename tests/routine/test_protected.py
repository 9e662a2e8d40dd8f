import pytest

from runner.routine.protected import is_protected, protected_reach


@pytest.fixture
def config(folder):
    connector = {"scheme": "bearer", "secretEnv": "S", "translator": "scripts/translate.py"}
    folder.configure(ledger={"dir": "ops/ledger"}, connectors={"shop": connector})
    return folder.config()


def test_paths_that_steer_runs_are_protected_however_they_are_spelled(config):
    protected = [
        *("ops/ledger/runs/a.jsonl", "ops", "routines/a.md", "Routines/A.MD", "routines.config.json"),
        *(".github/workflows/a.yml", ".claude/settings.json", ".mcp.json", "AGENTS.md", "docs/claude.md"),
        *("reports/a/.git/config", "reports/../routines/a.md", "./.github/x", "../x", "/etc/x", ""),
        *("scripts/translate.py", "data/routine-digests.jsonl"),
    ]
    free = ["reports/a/today.md", "ops/notes.md", "routines-old/a.md", "ledger/a", "data/a.csv", ".gitignore"]
    assert [path for path in protected + free if is_protected(path, config)] == protected


@pytest.mark.parametrize(
    ("pattern", "reached"),
    [
        ("**", "ops/ledger/"),
        ("ops/", "ops/ledger/"),
        ("o*/*/*.md", "ops/ledger/"),
        ("{reports,ROUTINES}/*.md", "routines/"),
        ("./.github/*", ".github/"),
        ("*.md", "AGENTS.md"),
        ("*.json", "routines.config.json"),
        ("ops/*.md", None),
        ("ops/*", None),
        ("reports/**", None),
        ("CHANGELOG.md", None),
        ("*.csv", None),
    ],
)
def test_a_glob_is_refused_only_if_it_can_match_a_protected_path(config, pattern, reached):
    assert protected_reach(pattern, config) == reached
