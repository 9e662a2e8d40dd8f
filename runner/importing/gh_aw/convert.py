"""Converts a workflow, one area of its keys after another."""

from runner.importing.draft import FIRING, ImportDraft
from runner.importing.gh_aw.conditions import carry_condition
from runner.importing.gh_aw.expressions import fill_known_values
from runner.importing.gh_aw.github_reads import carry_github_reads
from runner.importing.gh_aw.glossary import explain_names
from runner.importing.gh_aw.imports import merge_imports
from runner.importing.gh_aw.instruction import carry_instruction
from runner.importing.gh_aw.key_tables import settle_listed_keys
from runner.importing.gh_aw.limits import carry_limits
from runner.importing.gh_aw.mcp_servers import carry_mcp_servers
from runner.importing.gh_aw.memory import carry_memory
from runner.importing.gh_aw.messages import carry_replies
from runner.importing.gh_aw.moderating import carry_forks
from runner.importing.gh_aw.network import carry_network
from runner.importing.gh_aw.safe_outputs import carry_safe_outputs
from runner.importing.gh_aw.settings import carry_settings
from runner.importing.gh_aw.steps import carry_steps
from runner.importing.gh_aw.tools import carry_tools
from runner.importing.gh_aw.triggers import carry_triggers
from runner.importing.gh_aw.variables import assume_optional_unset
from runner.importing.gh_aw.workflow import Workflow
from runner.routine.restrictions import is_restriction


def convert_workflow(workflow: Workflow, draft: ImportDraft) -> None:
    """Fill in the draft. The order matters, as each step may look at the fields of those before it."""
    root = workflow.root
    merge_imports(workflow, draft)
    assume_optional_unset(workflow, draft)
    fill_known_values(root, workflow.variables, workflow.title)
    settle_listed_keys(root, draft)
    root.get("features")  # The tables have all that is known of these, and any other is reported by name.
    carry_triggers(root, draft)
    checks = carry_condition(root.get("if"), draft)
    carry_settings(workflow, draft)
    carry_limits(workflow, draft)
    carry_network(root.get("network"), draft)
    carry_github_reads(root, draft)
    carry_safe_outputs(workflow, draft)
    carry_replies(root, draft)
    carry_forks(root, draft)
    carry_tools(workflow, draft)
    carry_mcp_servers(workflow, draft)
    carry_memory(root.get("tools"), draft)
    carry_steps(workflow, checks, draft)
    carry_instruction(workflow, draft)
    explain_names(workflow, draft)
    # Any key that is left under `on` may say when not to run, and so may one whose name reads as a limit.
    draft.leave_unread(root.get("on"), *FIRING)
    for key in root.children():
        if not key.opened and (key.name == "environment" or is_restriction(key.name, key.value)):
            draft.leave_unread(key, *FIRING)
    draft.leave_unread(root)
