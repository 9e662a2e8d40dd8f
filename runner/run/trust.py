"""Checks a fire's trust spec before any work, and records its use in the ledger.

A trust spec is a signed block in a fire's text that gives a run a scope and may lower its budget. Its nonce
is a unique value, which is marked as used so that no other run accepts the same spec.
"""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from runner.clock import Clock, iso
from runner.errors import RunnerError
from runner.ledger.bullets import fit_bullet
from runner.ledger.entry import Entry, Status
from runner.ledger.ledger import Ledger
from runner.ledger.submission import Submission
from runner.occurrences.admission import Lease
from runner.redact import Redactor
from runner.routine.config import Config
from runner.routine.model import Budget, Routine
from runner.state.records import StateRecord
from runner.state.store import Store, Transaction
from runner.trust import spec as specs
from runner.trust.spec import BUDGET_FIELDS, Rejected, Sentinels, Spec

_NONCE_PREFIX = "nonce/"
# A used nonce is kept past its expiry, for a machine whose clock is behind and for a run that is resumed.
_KEPT_PAST_EXPIRY = timedelta(days=1)
_MAX_NONCES_DELETED = 50  # This keeps one push small.
_LEDGER_SEARCH_PERIOD = timedelta(days=31)
# Only these triggers bring text from outside. The runner's own text, or an agent's, grants nothing.
_OUTSIDE_TRIGGERS = ("fire", "manual")


@dataclass
class _UsedNonce(StateRecord):
    run_id: str
    expires_at: datetime


@dataclass
class TrustDecision:
    """What an attempt may do.

    The fire's text in `lease` has every spec taken out. The budgets in `routine` and `lease` are lowered to
    those of `spec`. If the fire's spec is not accepted, `rejection` says why.
    """

    routine: Routine
    lease: Lease
    spec: Spec | None = None
    rejection: str | None = None

    def reject(self, error: RunnerError) -> None:
        """Reject the spec. Any error but `Rejected` means that its nonce could not be looked up or saved."""
        if isinstance(error, Rejected):
            self.rejection = str(error)
        else:
            self.rejection = f"it cannot be known if its nonce was used: {error}"

    def raise_if_rejected(self) -> None:
        if self.rejection:
            raise Rejected(self.rejection)

    def for_scripts(self) -> dict[str, str]:
        """Return the variables that give scripts the spec's scope, each with the content of its file."""
        return {"ROUTINE_SCOPE_FILE": json.dumps(self.spec.scope)} if self.spec else {}

    def audit(self, redactor: Redactor, status: Status | None = None) -> dict[str, str] | None:
        """Return the `trust` field of a ledger line. `status` is given for the line that ends the run."""
        if self.rejection:
            facts = {"state": "rejected", "reason": self.rejection}
        elif self.spec is None:
            return None
        elif status is None:
            facts = {"state": "accepted"}
        else:
            facts = {"state": "blocked" if status == "red" else "complete"}
        if self.spec:
            facts |= {"issuer": self.spec.issuer[:200], "nonce_sha256": _nonce_hash(self.spec)}
        return {name: redactor.text(text) for name, text in facts.items()}


class TrustChecker(NamedTuple):
    """Checks specs against the signing secret and issuers in `env`, and the nonces that have been used."""

    config: Config
    env: Mapping[str, str]
    store: Store
    ledger: Ledger
    redactor: Redactor
    clock: Clock

    def decide(self, routine: Routine, lease: Lease) -> TrustDecision:
        """Check the fire's spec, if it has one. This changes nothing on the remote."""
        fire = lease.fire
        if not fire.text:
            return TrustDecision(routine, lease)
        sentinels = sentinels_of(self.config)
        # Even a routine that reads no specs has them removed, or its model could pass one to another routine.
        lease = replace(lease, fire=replace(fire, text=specs.without_specs(fire.text, sentinels)))
        decision = TrustDecision(routine, lease)
        if not (routine.trust_spec_parsing and fire.trigger in _OUTSIDE_TRIGGERS):
            return decision
        try:
            document = specs.find(fire.text, sentinels)
            if document is None:
                return decision
            decision.spec = specs.verify(document, signing_secret(self.config, self.env), self._issuers())
            self._require_usable(self.store.view(), decision.spec, lease.run_id)
        except RunnerError as error:
            decision.reject(error)
            return decision
        budget = _lowered_budget(routine.budget, decision.spec)
        decision.routine = replace(routine, budget=budget)
        decision.lease = replace(lease, ceiling_usd=min(lease.ceiling_usd, budget.max_cost_usd))
        return decision

    def use_nonce(self, tx: Transaction, decision: TrustDecision) -> None:
        """Mark the spec's nonce as used, with a ledger line that says so. Raises Rejected if it cannot be."""
        spec = decision.spec
        assert spec
        run_id = decision.lease.run_id
        if self._require_usable(tx, spec, run_id) == run_id:
            return  # An earlier attempt of this run has done it.
        expired_before = self.clock() - _KEPT_PAST_EXPIRY
        used = tx.read_all(_NONCE_PREFIX, _UsedNonce)
        expired = [key for key, nonce in used.items() if nonce.expires_at < expired_before]
        for key in expired[:_MAX_NONCES_DELETED]:
            tx.delete(key)
        tx.put(_NONCE_PREFIX + _nonce_hash(spec), {"run_id": run_id, "expires_at": iso(spec.expires_at)})
        tx.add_line(Submission(self._accepted_line(decision, spec)))

    def _issuers(self) -> set[str]:
        variable = self.config.trust.issuers_env
        issuers = {issuer.strip() for issuer in self.env.get(variable, "").split(",")} - {""}
        if not issuers:
            raise Rejected(f"{variable}, which lists the allowed issuers, is not set or is empty")
        return issuers

    def _require_usable(self, view: Transaction, spec: Spec, run_id: str) -> str | None:
        """Raise Rejected if the spec has expired or another run has used it.

        Returns `run_id` if this run has used the spec already, in which case it may go on past the expiry.
        """
        used_by = self._run_that_used(view, spec)
        if used_by == run_id:
            return run_id
        specs.require_unexpired(spec, self.clock())
        if used_by:
            raise Rejected(f"it is a replay, as run {used_by} has used its nonce")
        return None

    def _run_that_used(self, view: Transaction, spec: Spec) -> str | None:
        used = view.read(_NONCE_PREFIX + _nonce_hash(spec), _UsedNonce)
        if used:
            return used.run_id
        # The state refs may have been lost since the spec was accepted, but the ledger still tells of it.
        since = self.clock() - _LEDGER_SEARCH_PERIOD
        lines = self.ledger.reader(view.snapshot).mentioning(_nonce_hash(spec), since)
        return next((line.run_id for line in lines if (line.trust or {}).get("state") == "accepted"), None)

    def _accepted_line(self, decision: TrustDecision, spec: Spec) -> Entry:
        """Return the line for an accepted spec. It is amber, so a run that then dies does not look green."""
        lease = decision.lease
        bullets = (
            f"Accepted a trust spec issued by {spec.issuer}",
            f"Its signature holds, its nonce was unused, and it is valid until {iso(spec.expires_at)}",
            "The run has started, and has not reported yet",
        )
        return Entry(
            ts=self.clock(),
            routine=decision.routine.name,
            status="amber",
            bullets=tuple(fit_bullet(self.redactor.text(bullet)) for bullet in bullets),
            run_id=lease.run_id,
            outcome="dispatched",
            occurrence=lease.fire.occurrence,
            trigger=lease.fire.trigger,
            started_at=lease.started_at,
            trust=decision.audit(self.redactor),
        )


def sentinels_of(config: Config) -> Sentinels:
    """Return the lines that mark the start and the end of a spec in a fire's text."""
    return Sentinels(config.trust.start, config.trust.end)


def refuse_one_spec_for_many(routines: Sequence[Routine], text: str | None, config: Config) -> None:
    """Raise RunnerError if a fire for several members of a matrix has a spec, which only one could use."""
    if len(routines) < 2 or not (text and routines[0].trust_spec_parsing):
        return
    if specs.without_specs(text, sentinels_of(config)) != text:
        remedy = f"fire one member, such as {routines[0].name}, and sign a spec for each"
        raise RunnerError(f"a trust spec is good for one run, and this would start {len(routines)}; {remedy}")


def signing_secret(config: Config, env: Mapping[str, str]) -> str:
    """Return the secret that specs are signed with. Raises Rejected if it is not set."""
    variable = config.trust.secret_env
    secret = env.get(variable, "")
    if not secret.strip():
        raise Rejected(f"{variable}, which holds the signing secret, is not set or is empty")
    return secret


def _lowered_budget(own: Budget, spec: Spec) -> Budget:
    """Return the lower of the routine's limit and the spec's for each field. A spec never raises one."""
    usd, minutes, calls = (min(getattr(own, name), spec.budget.get(name, math.inf)) for name in BUDGET_FIELDS)
    return replace(own, max_cost_usd=usd, max_runtime_minutes=minutes, max_tool_calls=int(calls))


def _nonce_hash(spec: Spec) -> str:
    return hashlib.sha256(spec.nonce.encode(errors="surrogatepass")).hexdigest()
