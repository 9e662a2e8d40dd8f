"""Converts a workflow or an agent file in the test's own process, for tests that try many of them."""

from typing import NamedTuple

import yaml

from runner.importing.claude_agent import convert_agent
from runner.importing.draft import ImportDraft
from runner.importing.gh_aw.convert import convert_workflow
from runner.importing.gh_aw.workflow import Workflow
from runner.importing.render import render_routine
from runner.importing.source import read_source


class Converted(NamedTuple):
    draft: ImportDraft
    fields: dict  # These are read back from the routine's text, so they lack what was withheld.
    body: str

    @property
    def left(self):
        return [remark.key or remark.message for remark in self.draft.left_behind]

    @property
    def writes(self):
        return self.fields.get("github", {}).get("write", {})


def source_text(header, body="Do the work."):
    frontmatter = header if isinstance(header, str) else yaml.dump(header, Dumper=yaml.CSafeDumper)
    return f"---\n{frontmatter.strip()}\n---\n{body}\n"


def convert(folder, header, body="Do the work.", variables=None, *, agent=False):
    file = folder / ".github/workflows/x.md"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(source_text(header, body))
    draft = ImportDraft("x")
    if agent:
        convert_agent(read_source(file), draft, {"desk"})
    else:
        convert_workflow(
            Workflow(read_source(file), variables or {}, {}, "routines/_shared", "acme/ops"), draft
        )
    _, frontmatter, text = f"\n{render_routine(draft)}".split("\n---\n", 2)
    return Converted(draft, yaml.load(frontmatter, Loader=yaml.CSafeLoader), text)
