"""Follows a page of the manual as a reader would, with the blocks of the page itself.

| Block | What the reader does with it |
|---|---|
| `sh` | Runs it. `RUN_ID` stands for the run id that was printed last. |
| `text` | Compares it with what the commands before it printed. `…` stands for any text. |
| `diff` | Makes that edit, in the file that the paragraph before it names last. |
| Any other | Saves it, as the file that the paragraph before it names last. |

A page is not done until every block has been used, and until each message that its table of faults quotes
has been printed by the product.
"""

import json
import re
from collections import deque
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.support.batches_api import BatchesApi
from tests.support.github_api import TOKEN
from tests.support.messages_api import say
from tests.support.repos import DUMMY_KEY, Clone

RUN_ID = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{10}")
# These differ from one run to the next. A page has examples of them.
VARYING = (
    RUN_ID,
    re.compile(r"\b\d{4}-\d\d(-\d\d)?"),
    re.compile(r"\b\d+(\.\d)?s\b"),
    re.compile(r"\$0\.\d+"),
    re.compile(r"\b[0-9a-f]{12}\b"),
)
# This does what the manual asks of GitHub's `gh`, and refuses anything else.
GH = f"""#!/bin/sh
case "$1 $2" in
  "auth token") echo {TOKEN} ;;
  "secret set") cat > "$HOME/secret-$3" ;;
  "workflow run") git cat-file -e "origin/main:.github/workflows/$3" && echo "$3" > "$HOME/dispatched" ;;
  *) exit 1 ;;
esac
"""
# The classifier finds the job done, and each sentence of `done_when` met.
DONE = say(json.dumps({"verdict": "done", "conditions": [{"number": n, "met": True} for n in (1, 2)]}))


class Block(NamedTuple):
    language: str
    text: str
    path: str | None


def read_blocks(page):
    """Return every block of code, whether it is fenced, indented or inside a list."""
    blocks = []
    path = None
    for token in MarkdownIt().parse(page.read_text()):
        if token.type == "inline":
            paths = re.findall(r"`([\w./-]+/[\w.-]+\.\w+)`", token.content)
            path = paths[-1] if paths else None
        elif token.type in ("fence", "code_block"):
            blocks.append(Block(token.info, token.content, path))
    return blocks


def quoted_faults(page):
    """Return the messages that start a row of the page's table of faults."""
    table = page.read_text().partition("## When it goes wrong")[2].partition("\n## ")[0]
    return re.findall(r"(?m)^\| `([^`]+)` \|", table)


def is_shown(shown, printed):
    """Say whether the output has these whole lines, in a row. A line of `…` stands for any lines."""
    pattern = "".join(
        r"(?:.*\n)*?" if line == "…" else _line_pattern(line) + r"\n" for line in _plain_lines(shown)
    )
    return bool(re.search(f"(?m)^{pattern}", "\n".join(_plain_lines(printed)) + "\n"))


def _line_pattern(line):
    return ".*".join(map(re.escape, line.split("…")))


def _plain_lines(text):
    for pattern in VARYING:
        text = pattern.sub("#", text)
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


class Reader:
    """Someone at a terminal in `repo`, whose GitHub is that of `actions`."""

    def __init__(self, page, repo, actions):
        self.page = page
        self.repo = repo
        self.actions = actions
        self.model = None  # This is the model that the last commands or the last job had.
        self._blocks = deque(read_blocks(page))
        self._printed = ""
        self._home = Clone(Path(repo.env["HOME"]), {})
        self._home.write("bin/gh", GH).chmod(0o755)
        self._home.write("exports", "")
        self.env = {
            "PATH": f"{self._home.path}/bin:{repo.env['PATH']}",
            "TMPDIR": str(self._home.path.parent),
            "GITHUB_API_URL": actions.api.url,
            "GITHUB_REPOSITORY": actions.api.repository,
        }

    def follow(self, *replies, expect=0, typed=""):
        """Go on to the page's next commands, and run them. The model answers with `replies`."""
        self.edit()
        commands = self._blocks.popleft()
        assert commands.language == "sh", f"Nothing printed this:\n{commands.text}"
        printed = self.run(commands.text, *replies, expect=expect, typed=typed)
        if self._blocks and self._blocks[0].language == "text":
            shown = self._blocks.popleft().text
            assert is_shown(shown, printed), f"The page shows:\n{shown}\nThe commands printed:\n{printed}"
        return printed

    def edit(self):
        """Save and edit the files that come next on the page."""
        while self._blocks and self._blocks[0].language not in ("sh", "text"):
            block = self._blocks.popleft()
            assert block.path, f"The page names no file for this:\n{block.text}"
            text = self._edited(block) if block.language == "diff" else block.text
            self.repo.write(block.path, text)

    def run(self, commands, *replies, expect=0, typed=""):
        """Run commands in the reader's terminal, which keeps what was exported. Return what they print."""
        if "RUN_ID" in commands:
            commands = commands.replace("RUN_ID", RUN_ID.findall(self._printed)[-1])
        script = f"exec 2>&1\n. ~/exports\n{commands}\nexport -p | sed /ANTHROPIC_/d > ~/exports"
        with self._open_model(replies) as model:
            done = self.repo.run("sh", "-ec", script, env=self.env | model.env, stdin=typed, expect=expect)
        return self._note(f"$ {commands}", done.stdout)

    def job(self, workflow, event, payload, *replies, expect=0):
        """Run a workflow's job with the secrets that the reader has set. Return its summary."""
        for file in self._home.path.glob("secret-*"):
            self.actions.secrets[file.name.removeprefix("secret-")] = file.read_text().strip()
        actor = (payload or {}).get("sender", {}).get("login", "maintainer")
        with self._open_model(replies) as model:
            self.actions.machine_env["ANTHROPIC_BASE_URL"] = model.url
            job = self.actions.run(workflow, event, payload, actor=actor)
        assert job.returncode == expect, job.log + job.summary
        return self._note(workflow, job.summary)

    def dispatched_job(self, *replies):
        """Run the job that the reader started with `gh workflow run`."""
        workflow = (self._home.path / "dispatched").read_text().strip()
        return self.job(workflow, "workflow_dispatch", None, *replies)

    def set_model_secret(self):
        self._home.write("secret-ANTHROPIC_API_KEY", DUMMY_KEY)

    def assert_done(self):
        assert not self._blocks, f"Nothing used this block of {self.page.name}:\n{self._blocks[0].text}"
        for message in quoted_faults(self.page):
            assert message in self._printed, f"Nothing printed: {message}"

    def _open_model(self, replies):
        self.model = BatchesApi(replies, review=DONE)
        return self.model

    def _note(self, source, printed):
        print(source, printed, sep="\n")  # pytest shows this if the test fails.
        assert "Traceback (most recent call last)" not in printed and ": internal error: " not in printed
        assert not self.model.refusals
        self._printed += printed
        return printed

    def _edited(self, block):
        lines = block.text.splitlines(keepends=True)
        old = "".join(line[1:] for line in lines if not line.startswith("+"))
        new = "".join(line[1:] for line in lines if not line.startswith("-"))
        text = "\n" + (self.repo.path / block.path).read_text()
        assert text.count(f"\n{old}") == 1, f"{block.path} does not have this once:\n{old}"
        return text.replace(f"\n{old}", f"\n{new}")[1:]
