"""Decides whether a command is among those that `Bash(PATTERN)` allows.

Only a small part of the shell's language is accepted, in which the programs that will run can be read off
the text. Anything else is refused.
"""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from runner.errors import RunnerError

_TOKEN = re.compile(
    r"""(?P<separator>[;|\n]|&(?!>))
    |(?P<space>[ \t]+|\\\n)
    |(?P<text>
        '[^']*'
        |"(?:[^"\\$`]|\\.|\$(?![({\[\\]))*+"
        |\\.
        |[<>]&(?=\d(?![^\s;|&]))
        |&>
        |<(?!<)
        |\$(?![({\['"\\])
        |[^\s'"\\$`()<;|&]
    )""",
    re.VERBOSE | re.DOTALL,
)
_UNSUPPORTED = "substitutions, parentheses, ${…}, here-documents, comments and open quotes are not accepted"


def pattern_of(tool: str) -> str | None:
    """Return the pattern of a tool's name such as `Bash(git log *)`, or None if it has none."""
    if not (tool.startswith("Bash(") and tool.endswith(")")):
        return None
    # Claude Code's older `git log:*` means the same.
    return re.sub(r":\*\Z", " *", tool.removeprefix("Bash(").removesuffix(")").strip())


def simple_commands(command: str) -> list[str]:
    """Return the commands that `;`, `|`, `&` and line breaks divide a text into. Raises RunnerError."""
    commands = [""]
    position = 0
    while position < len(command):
        token = _TOKEN.match(command, position)
        # A comment could hide a quote from the shell, and not from this function.
        starts_comment = command[position] == "#" and commands[-1][-1:] in ("", " ", "<", ">")
        # In `{NAME}>file`, the shell evaluates the name.
        names_descriptor = command[position] in "<>" and commands[-1].endswith("}")
        if token is None or starts_comment or names_descriptor:
            raise RunnerError(_UNSUPPORTED)
        if token["separator"]:
            commands.append("")
        elif token["text"]:
            commands[-1] += token["text"]
        elif token["space"] != "\\\n" and not commands[-1].endswith(" "):
            commands[-1] += " "
        position = token.end()
    return [text.strip() for text in commands if text.strip()]


def first_refused(command: str, patterns: Iterable[str]) -> str | None:
    """Return the first part of the command that no pattern allows, or None. Raises RunnerError.

    A pattern that is itself a pipeline allows its commands only together, and in that order.
    """
    parts = simple_commands(command)
    sequences = [simple_commands(pattern) for pattern in patterns]
    reached = {0}  # The parts before each of these positions are allowed.
    for start in range(len(parts)):
        for sequence in sequences if start in reached else ():
            following = parts[start : start + len(sequence)]
            if len(following) == len(sequence) and all(map(_matches, following, sequence)):
                reached.add(start + len(sequence))
    return None if len(parts) in reached else parts[max(reached)]


def _matches(command: str, pattern: str) -> bool:
    """Only `*` is special. At the end and after a space it also matches nothing, so `ls *` allows `ls`."""
    literal = re.sub(r"[\[?]", r"[\g<0>]", pattern)
    return fnmatchcase(command, literal) or fnmatchcase(command, literal.removesuffix(" *"))
