"""Gives each member of a matrix a job of its own, in the one workflow of their file."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from runner.actions.render import Expression, WorkflowJob
from runner.renames import base_name, member_part

MEMBER_INPUT = "member"
ALL_MEMBERS = "all members"  # No member's name has a space.


def with_member_jobs(job: WorkflowJob, members: Sequence[str], max_parallel: int) -> WorkflowJob:
    """Return the job repeated for each of the named members. The workflow's form can choose just one."""
    name = base_name(members[0])
    parts = [member_part(member) for member in members]
    choice = {"description": "Which member", "type": "choice", "default": ALL_MEMBERS}
    form = {
        **job.on["workflow_dispatch"]["inputs"],
        MEMBER_INPUT: choice | {"options": [ALL_MEMBERS, *parts]},
    }
    chosen = f"inputs.{MEMBER_INPUT}"
    only_one = f"{chosen} && {chosen} != '{ALL_MEMBERS}' && format('[{{0}}]', toJSON({chosen}))"
    # The longest list has about 17,000 characters, and GitHub allows an expression 21,000.
    listed = json.dumps(parts, separators=(",", ":"))
    strategy = {
        "fail-fast": False,  # Otherwise one red member would cancel the jobs of the others.
        "max-parallel": max_parallel,
        "matrix": {"member": Expression(f"fromJSON({only_one} || '{listed}')")},
    }
    return replace(
        job,
        on={**job.on, "workflow_dispatch": {"inputs": form}},
        strategy=strategy,
        env={**job.env, "ROUTINE": Expression(f"format('{name}.{{0}}', matrix.member)")},
        # No member's name has a plus sign, so no member's key starts with another's.
        setup_key=job.setup_key and f"{job.setup_key}{Expression('matrix.member')}+",
    )


def member_choice(name: str) -> dict[str, str]:
    """Return the input by which a dispatch starts only this routine's job. Only a member needs one."""
    return {MEMBER_INPUT: member_part(name)} if member_part(name) else {}


def as_whole_matrices(names: Collection[str], matrices: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the names, with a matrix's own in place of its members' if all of them are there.

    One dispatch then starts all their jobs.
    """
    whole = {name for name, members in matrices.items() if set(members).issubset(names)}
    return list(dict.fromkeys(base_name(name) if base_name(name) in whole else name for name in names))
