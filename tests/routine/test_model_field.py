import pytest

from runner.routine.model_field import Rung

HAIKU = "claude-haiku-5-5"
SONNET = "claude-sonnet-5-6"


@pytest.mark.parametrize(
    ("fields", "rungs"),
    [
        ("model: [Haiku, sonnet]", [Rung(HAIKU), Rung(SONNET)]),
        ("model:\n- haiku\n- sonnet\neffort: Low", [Rung(HAIKU, "low"), Rung(SONNET, "low")]),
        (
            "model: [sonnet, {model: sonnet, effort: MAX}]\neffort: low",
            [Rung(SONNET, "low"), Rung(SONNET, "max")],
        ),
        ("model: {model: haiku, effort: x-high}", [Rung(HAIKU, "xhigh")]),
        ("model: [haiku]", [Rung(HAIKU)]),
    ],
)
def test_rungs_are_read_as_people_write_them(folder, fields, rungs):
    folder.put(fields)
    assert folder.problems() == []
    routine = folder.fleet().get("job")
    assert (routine.model, list(routine.rungs)) == (rungs[0].model, rungs)


def test_the_configs_ladder_is_inherited_or_replaced_whole(folder):
    folder.configure(defaults={"model": ["haiku", "sonnet"]})
    folder.put("model: inherit", name="a")
    folder.put("model: sonnet", name="b")
    assert [len(routine.rungs) for routine in folder.fleet().routines.values()] == [2, 1]


@pytest.mark.parametrize(
    ("fields", "severity", "words"),
    [
        ("model: []", "error", "at least 1"),
        ("model: ''", "error", "must be an API model id"),
        ("model: [a, b, c, d, e, f]", "error", "at most 5"),
        ("model: [haiku, claude sonnet]", "error", "must be an API model id"),
        ("model: [{effort: low}]", "error", "model"),
        ("model: [{model: haiku, efort: low}]", "error", "did you mean effort"),
        ("effort: huge", "error", "low"),
        ("effort: low\nmodel: claude-haiku-4-5", "warning", "takes no effort"),
        ("effort: xhigh\nmodel: claude-opus-4-6", "warning", "so it gets high"),
        ("effort: low\nmodel: [{model: haiku, effort: max}]", "warning", "every rung"),
    ],
)
def test_what_is_wrong_is_named_with_its_line(folder, fields, severity, words):
    folder.put(fields)
    problem = folder.only_problem()
    assert (problem.line, problem.severity) == (2, severity) and words in problem.message


def test_each_rung_needs_a_price_and_room_for_a_search(repo):
    repo.add_routine("a", model=["haiku", "claude-sonnet-9"])
    budget = {"max_cost_usd": 0.08, "max_runtime_minutes": 1}
    repo.add_routine("b", model=["haiku", "sonnet"], tools=["WebSearch"], budget=budget)
    done = repo.routine("validate")
    assert "claude-sonnet-9 has no known price" in done.stdout + done.stderr
    assert f"{HAIKU}'s $0.02 of a budget of $0.08 can never hold" in done.stdout + done.stderr


def test_a_misspelt_model_gets_a_suggestion(repo):
    repo.configure(prices={"house-model": {"input": 1, "output": 2}})
    repo.add_routine("a", model=["hiaku", "claude-sonet-5-6"])
    repo.add_routine("b", model="house-modle")
    said = repo.routine("validate", expect=1).stdout
    assert all(f"(did you mean {name}?)" in said for name in ("haiku", "claude-sonnet-5-6", "house-model"))
