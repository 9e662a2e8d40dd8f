"""The fast reader of clean lines never changes what a line means, whatever is in it."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.clock import now
from runner.ledger.clean_lines import read_clean_line
from runner.ledger.entry import Entry, dump_json, load_json
from runner.ledger.entry_fields import OPTIONAL_FIELDS
from tests.support.sample_fleet import LAYOUT, run_at, write_runs

START = b'{"ts":"2027-03-01T09:00:00.000Z","routine":"daily","status":"green","bullets":["One"]'
KEYS = ("ts", "routine", "status", "bullets", "v", "ran_as", "rerun_of", "line_id", *OPTIONAL_FIELDS)
# These are values as they are spelled in a file, since `json.dumps` would not write many of them.
SPELLINGS = (
    *(b"null", b"true", b"false", b"0", b"-0", b"-0.0", b"1", b"1.0", b"2", b"-1", b"0.1", b"1e2", b"1E-400"),
    *(b"999999999999999", b"1000000000000000", b"1e15", b"999999999999999.9", b"18446744073709551616"),
    *(b"9" * 400, b"9" * 5000, b"0." + b"3" * 400, b"1e999", b"NaN", b"Infinity", b"-Infinity"),
    *(b"01", b"1.", b".5", b"+1", b"-", b"1e", b"tru", b"'a'", b"", b"[1,]", b'{"a":1,}', b"{1:1}"),
    *(b'""', b'"red"', b'" Red "', b'"blue"', b'"\\u0072ed"', b'"\xc3\xa9"', b'"\xe9"', b'"\xed\xa0\x80"'),
    *(b'"\\ud800"', b'"\\udc00x"', b'"\\ud83d\\ude00"', b'"\\u0000"', b'"\\x41"', b'"\\u12"', b'"\\uzzzz"'),
    *(b'"\t"', b'"\x00"', b'"\x7f"', b'"\r"', b"\x0c1", b"\xc2\xa01"),
    *(b'"2027-03-01"', b'" 2027-03-01t09:00:00.1234569z"', b'"2027-03-01T09:00+02:00"', b'"2027-02-30"'),
    *(b'"0001-01-01T00:00:00+14:00"', b'["a",1]', b'{"path":"a"}', b'[{"path":""},{"path":"a"},{}]'),
    *(json.dumps(["a"] * count).encode() for count in (0, 10, 11)),
    *(json.dumps(["é" * length], ensure_ascii=False).encode() for length in (1000, 1001)),
    *(b"[" * depth + b"]" * depth for depth in (50, 2000)),
)
values = st.recursive(
    st.sampled_from(SPELLINGS)
    | (st.integers() | st.floats() | st.text()).map(lambda value: json.dumps(value).encode()),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: b"[%b]" % b",".join(items))
        | st.tuples(inner, inner).map(lambda pair: b'{"input":%b,"path":%b}' % pair)
    ),
    max_leaves=4,
)


def line_with(*fields):
    return START + b"".join(b',"%b":%b' % (key.encode(), value) for key, value in fields) + b"}"


def check(line):
    """Return whether the line is clean. The reprs are compared, because 1 equals 1.0 and True."""
    entry = read_clean_line(line)
    if entry:
        assert repr(entry) == repr(Entry.from_json(load_json(line))), line
    return entry is not None


@pytest.mark.parametrize("wrapper", [b"%b", b"[%b]", b'{"input":%b}'])
def test_each_odd_value_in_each_field(wrapper):
    clean = [check(line_with((key, wrapper % value))) for key in KEYS for value in SPELLINGS]
    assert 200 < sum(clean) < len(clean) - 200


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(KEYS), values), max_size=3))
def test_any_fields(fields):
    check(line_with(*fields))


@settings(max_examples=300)
@given(st.integers(0, 140), st.integers(0, 3), st.binary(max_size=3))
def test_any_damage(start, length, inserted):
    line = line_with(("other", b'{"a":["text",1.5e3,null]}'), ("cost_usd", b"0.25"))
    check(line[:start] + inserted + line[start + length :])


def test_the_lines_that_the_runner_writes_are_clean():
    at = datetime(2027, 3, 1, tzinfo=UTC)
    entry = run_at(
        "daily",
        at,
        started_at=at,
        cost_usd=0.25,
        tokens={"input": 9},
        artifacts=({"path": "reports/a.md", "blob": "0" * 40},),
        delivery={"slack": {"status": "sent"}},
        notes=("A note",),
    )
    assert read_clean_line(dump_json(entry.to_json() | {"line_id": "abc"})) == entry


@pytest.mark.parametrize(("count", "is_fast"), [(10, False), (1500, True)])
def test_a_command_counts_odd_lines_among_few_or_many_clean_ones(repo, count, is_fast):
    start = now().replace(day=1, hour=0, minute=0, second=0, microsecond=0) - timedelta(days=20)
    runs = [run_at("daily", start + timedelta(minutes=number), cost_usd=1) for number in range(1, count + 1)]
    write_runs(repo, runs)
    odd = {"ts": f"{start:%Y-%m-%dT%H:%M:%SZ}", "routine": "daily", "status": "RED", "cost_usd": 0.5}
    with (repo.path / LAYOUT.lines_path(runs[0])).open("a") as file:
        file.write(json.dumps(odd | {"link": "\ud800"}) + "\n")
        file.write(json.dumps(odd | {"cost_usd": float("nan")}) + "\n")
    repo.push()

    traced = {"PYTHONPROFILEIMPORTTIME": "1"}
    done = repo.routine("cost", "--month", f"{start:%Y-%m}", "--json", env=traced, expect=0)

    [row] = json.loads(done.stdout)["routines"]
    assert (row["runs"], row["month_usd"]) == (count + 2, count + 0.5)
    assert ("msgspec" in done.stderr) == is_fast
