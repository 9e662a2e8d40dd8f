"""Starts a run from the routine's open proposals, proposes its changes, and records what became of them."""

from collections.abc import Mapping, Sequence

from runner.git.remote import Remote
from runner.github.names import repository_slug
from runner.github.write_table import EXPIRE
from runner.github.writes.run_facts import run_facts
from runner.ledger.submission import FileChange
from runner.markup.mentions import without_references
from runner.markup.services import bullet_list
from runner.proposal.access import proposal_access
from runner.proposal.branches import ProposalBranches, branch_name
from runner.proposal.outcomes import ALSO_PROPOSED
from runner.proposal.propose import Proposal, Proposer
from runner.routine.config import Config
from runner.run.attempt import Attempt
from runner.run.environment import RunEnvironment
from runner.run.open_proposals import OpenProposals
from runner.run.proposal_briefing import ProposalBriefing
from runner.run.proposal_diff import proposal_diff


def start_from_proposals(attempt: Attempt, environment: RunEnvironment, env: Mapping[str, str]) -> None:
    """Put the open proposals' files in the checkout, and gather what the agent is told of them."""
    routine = attempt.routine
    source = environment.source
    remote = source.remote
    assert routine.propose
    if remote.latest is None:  # This is a dry run that cannot reach the remote.
        return
    github = proposal_access(remote, env, routine.github.token_env).client
    name = branch_name(routine.name)
    branches = ProposalBranches(remote, remote.latest, github, name, has_keys=routine.propose.max > 1)
    proposals = OpenProposals(routine, source, branches)
    environment.checkout.add_proposed(source, proposals.seen)
    briefing = ProposalBriefing(proposals, remote.repository, github, environment.redactor)
    findings = attempt.findings
    findings.proposals = proposals
    findings.open_proposals = briefing.open()
    findings.rejected_proposals = briefing.rejected()
    for proposal in proposals.by_key.values():
        attempt.timeline.note("propose", f"starts from {proposal.branch.name} at {proposal.branch.tip[:12]}")


def propose_changes(
    attempt: Attempt, bullets: Sequence[str], *, remote: Remote, config: Config, env: Mapping[str, str]
) -> None:
    """Push the changes and open their pull requests, with the verdict's `bullets` at the top of each body.

    An open proposal that the run did not change is still visited, since it may have nothing left in it.
    """
    findings = attempt.findings
    routine = attempt.routine
    claim = findings.claim
    assert findings.source and claim
    proposals = findings.proposals
    parts: dict[str, list[FileChange]]
    if proposals:
        parts = {key: [] for key in proposals.by_key}
        parts |= proposals.split(claim, findings.changes.proposed)
    else:
        parts = {"": findings.changes.proposed}
        refs = remote.latest.refs if remote.latest else {}
        if not (findings.changes.proposed or f"refs/heads/{branch_name(routine.name)}" in refs):
            return
    proposer = Proposer(remote, config, attempt.redactor, env, routine.propose, routine.github.token_env)
    titles = {proposal.key: proposal.title for proposal in claim.proposals}
    repository = repository_slug(env, remote.url) or ""
    body = f"{bullet_list(bullets)}\n\n{claim.response or ''}"
    if not routine.github.references:
        body = without_references(body)
    if routine.github.footer:
        body += f"\n\n{run_facts(routine.name, repository, env).fill(routine.github.footer)}"
    for key, changes in parts.items():
        seen = proposals.seen_by(key) if proposals and key in proposals.by_key else None
        proposal = proposer.propose(
            routine.name,
            changes,
            base=findings.source,
            title=titles.get(key) or claim.title or f"{routine.name}: {claim.bullets[0]}",
            body=body,
            key=key,
            seen=seen,
            answered=proposals.shown_comments.get(key, ()) if proposals else (),
        )
        if changes or proposal.problem or proposal.note:
            _record(attempt, proposal)
        if changes and proposal.pushed:
            diff = proposal_diff(remote.repository, attempt.redactor, changes, findings.source, seen or {})
            findings.pushed_proposals.append({"branch": proposal.branch, "url": proposal.url, "diff": diff})
        if changes and proposal.pushed and proposal.url and routine.propose and routine.propose.close_after:
            fields = {"url": proposal.url, "close_after": routine.propose.close_after}
            findings.expiries.append(
                {
                    "action": EXPIRE.name,
                    "repo": repository,
                    "number": None,
                    "fields": fields,
                    "token_env": routine.github.token_env,
                }
            )
        if proposal.problem and not proposal.pushed:
            findings.changes.unproposed += changes


def _record(attempt: Attempt, proposal: Proposal) -> None:
    """A ledger line has one link, so the pull requests after the first are named in its notes."""
    findings = attempt.findings
    attempt.timeline.note(
        "propose", proposal.note or proposal.url or proposal.branch, ok=not proposal.problem
    )
    findings.proposal_problem = "; ".join(filter(None, (findings.proposal_problem, proposal.problem))) or None
    if proposal.note:
        findings.proposal_notes.append(proposal.note)
    if proposal.pushed and findings.branch:
        findings.proposal_notes.append(ALSO_PROPOSED + (proposal.url or proposal.branch))
    elif proposal.pushed:
        findings.link = proposal.url
        findings.branch = proposal.branch
