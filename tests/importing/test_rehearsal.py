"""An imported workflow goes all the way to its writes, and the count of such workflows can fail."""

import pytest

from tests.support.imported_runs import ImportTrial

WORKFLOW = """---
on:
  schedule: daily
  skip-if-no-match: "is:issue is:open"
permissions: read-all
steps:
  - run: {step}
safe-outputs:
  create-issue: {{title-prefix: "[tidy] ", expires: 2d, group: true}}
  add-comment: {{target: "*", hide-older-comments: true}}
{more}---
Tidy the issues of ${{{{ github.repository }}}}.
"""


def try_workflow(origin, tmp_path, step="echo ready", more=""):
    file = tmp_path / "tidy.md"
    file.write_text(WORKFLOW.format(step=step, more=more))
    return ImportTrial(origin, file).run()


@pytest.mark.needs("actionlint", "zizmor", "gh", "bwrap")
def test_each_declared_write_is_made(origin, tmp_path):
    outcome = try_workflow(origin, tmp_path, step="test -f their-own-file")
    assert (outcome.failed_at, outcome.made) == (None, ["comment", "create_issue"]), outcome.details
    assert outcome.left_out == ["its `setup`"]


def test_a_workflow_that_leaves_something_behind_does_not_count(origin, tmp_path):
    outcome = try_workflow(origin, tmp_path, more="  create-project:\n")
    assert outcome.failed_at == "import" and "create-project" in outcome.details[0]
