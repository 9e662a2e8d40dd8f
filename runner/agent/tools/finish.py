"""The Finish tool takes the agent's claim about its run, and ends the session. Every agent has it."""

from collections.abc import Callable

from runner.agent.session_types import ClaimedDigest, ClaimedProposal
from runner.agent.tools.define import ArgumentKind, Arguments, define
from runner.agent.tools.tool import ToolFailed
from runner.ledger.bullets import bullet_problems
from runner.redact import Redactor
from runner.routine.propose_field import ProposalSettings

_PROPOSALS_FORM = '{"KEY": {"title": "...", "paths": ["each changed file"]}}'
_FOR_POSTS = (
    " title: the post's subject. To send an output file with the post, link to its path in the response,"
    " as in ![Sales](path/chart.png) or [Data](path/data.csv)."
)


class FinishTool:
    """Holds the tool, and the claim once a call has succeeded.

    `check_work` runs before a green or amber claim is taken. It raises ToolFailed to send the agent back.
    `posts` is true if the routine has a `delivery`.
    """

    def __init__(
        self,
        redactor: Redactor,
        check_work: Callable[[ClaimedDigest], None],
        propose: ProposalSettings | None,
        *,
        posts: bool = False,
    ) -> None:
        self._redactor = redactor
        self._check_work = check_work
        self.claim: ClaimedDigest | None = None
        self._has_keys = propose is not None and propose.max > 1
        optional: dict[str, ArgumentKind] = {"response": str}
        for_proposals = ""
        if propose or posts:
            optional["title"] = str
        if propose:
            for_proposals = " title: for a new pull request, whose body is the bullets and the response."
        if propose and self._has_keys:
            optional["proposals"] = dict
            for_proposals += (
                f" proposals: splits the changes into pull requests, as {_PROPOSALS_FORM}. Keys are short and"
                f" lower-case. At most {propose.max} may be open, and a file stays with its open one."
            )
        self.tool = define(
            "Finish",
            "End the run. status: green (job done), amber (done in part; a bullet says how), red (not done;"
            " a bullet says what blocks it). bullets: exactly 3 distinct one-line facts, at most 220"
            " characters each. response: a whole message, in Markdown, to post in place of the bullets."
            + (_FOR_POSTS if posts else "")
            + for_proposals,
            self._finish,
            required={"status": ("green", "amber", "red"), "bullets": list},
            optional=optional,
            ends_session=True,
        )

    def _finish(self, arguments: Arguments) -> str:
        bullets = [self._redactor.text(bullet).strip() for bullet in arguments["bullets"]]
        problems = bullet_problems(bullets)
        if problems:
            raise ToolFailed(f"Mend this and call Finish again: {'; '.join(problems)}")
        response = self._redactor.text(arguments.get("response", "")).strip()
        title = self._redactor.text(str(arguments.get("title", ""))).strip()
        proposals = self._proposals(arguments.get("proposals", {})) if self._has_keys else ()
        claim = ClaimedDigest(arguments["status"], tuple(bullets), response or None, title or None, proposals)
        if claim.status != "red":
            self._check_work(claim)
        self.claim = claim
        return "Finished."

    def _proposals(self, given: Arguments) -> tuple[ClaimedProposal, ...]:
        proposals = []
        for key, fields in given.items():
            match fields:
                case {"title": str(title), "paths": list(paths)}:
                    # A key becomes a branch's name, and one that is masked is refused as a name.
                    mask = self._redactor.text
                    proposals.append(ClaimedProposal(mask(key), mask(title), tuple(map(str, paths))))
                case _:
                    raise ToolFailed(f"Finish needs `proposals` to be {_PROPOSALS_FORM}")
        return tuple(proposals)
