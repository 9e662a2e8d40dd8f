"""Tells apart the versions of a routine that ask different work of its agent, and so differ in cost."""

import hashlib
import json
from collections.abc import Mapping

from runner.routine.claude_files import skill_file
from runner.routine.model import Routine
from runner.text import decode_file


def prompt_hash(routine: Routine, files: Mapping[str, bytes]) -> str:
    """Return a short hash of the agent's instruction, skills and tools. `files` has the skills' files.

    The name, the model, the schedule and the budget are left out, as a forecast can allow for those. So is
    white space, which differs between a checkout and its commit.
    """
    skills = {
        name: decode_file(files.get(skill_file(name), b""), "replace").split() for name in routine.skills
    }
    parts = {
        "instruction": routine.instruction.split(),
        "skills": skills,
        "tools": sorted(routine.usable_tools),
        "servers": sorted(routine.mcp_servers),
        "disallowed": sorted(routine.disallowed_mcp_tools),
        "github": sorted([*routine.github.read, *routine.github.write]),
    }
    # An empty part is left out, so that adding a kind of part does not change the hashes in the ledger.
    text = json.dumps({name: part for name, part in parts.items() if part}, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]
