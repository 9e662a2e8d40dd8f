"""Decides, with pure functions, when the results of a follower's upstream routines add up to a fire.

Results are collected in rounds, and a round fires once it has a success of every upstream routine. Each
result has origins, which say what led to it: a schedule's instant, an event, or a run further up the chain.
Results that disagree on an origin are never in one round, so one day's success cannot stand in for the next.
"""

from collections.abc import Collection, Mapping

from runner.occurrences.model import JoinRound, UpstreamResult

MAX_ROUNDS = 100


def add_result(
    rounds: list[JoinRound], upstream: Collection[str], name: str, result: UpstreamResult
) -> JoinRound | None:
    """Put the result of the routine `name` in its round. If that round now fires, take it out and return it.

    `rounds` is changed in place, and has the oldest first.
    """
    for round_ in rounds:
        # The follower's `after` may have been edited since.
        round_.results = {other: earlier for other, earlier in round_.results.items() if other in upstream}
    index = _index_of_round(rounds, name, result)
    if index == len(rounds):
        rounds.append(JoinRound())
    chosen = rounds[index]
    chosen.results[name] = result
    if len(chosen.results) < len(upstream):
        del rounds[:-MAX_ROUNDS]
        return None

    # An earlier round is kept only if a result may still come for it.
    unfinished = [round_ for round_ in rounds[:index] if 0 < len(round_.results) < len(upstream)]
    for round_ in unfinished:
        round_.is_past = True
    results = chosen.results.values()
    fires = all(result.is_success for result in results)
    # A round that does not fire stays, so that a run by hand can mend it and views can say what holds it.
    is_kept = not fires and any(result.is_success or result.status == "red" for result in results)
    rounds[: index + 1] = [*unfinished, chosen] if is_kept else unfinished
    return chosen if fires else None


def origins_of(round_: JoinRound) -> dict[str, str]:
    return {key: value for result in round_.results.values() for key, value in result.origins.items()}


def _index_of_round(rounds: list[JoinRound], name: str, result: UpstreamResult) -> int:
    """Return the position of the round that the result belongs to, or the list's length for a new one."""
    for index in reversed(range(len(rounds))):
        if _shares_an_origin(rounds[index], name, result) and _fits(rounds[index], name, result):
            return index
    # Routines that have no origin in common are paired in the order in which they end.
    if rounds and not rounds[-1].is_past and _fits(rounds[-1], name, result):
        return len(rounds) - 1
    return len(rounds)


def _shares_an_origin(round_: JoinRound, name: str, result: UpstreamResult) -> bool:
    others = (earlier for other, earlier in round_.results.items() if other != name)
    return any(earlier.origins.keys() & result.origins.keys() for earlier in others)


def _fits(round_: JoinRound, name: str, result: UpstreamResult) -> bool:
    """Return whether the result agrees with all in the round. It may take the place of its routine's own."""
    # Two runs of a routine differ in the origin that stands for the run itself.
    apart_from_own_run = {key: value for key, value in result.origins.items() if key != name}
    return all(
        _agree(earlier.origins, apart_from_own_run if other == name else result.origins)
        for other, earlier in round_.results.items()
    )


def _agree(first: Mapping[str, str], second: Mapping[str, str]) -> bool:
    return all(first[key] == second[key] for key in first.keys() & second.keys())
