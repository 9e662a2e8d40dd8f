"""The limits on a transcript, and what is masked in it."""

import base64
import gzip
import random
import tracemalloc
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.cli.transcript_text import TranscriptText
from runner.errors import RunnerError
from runner.redact import Redactor
from runner.transcript.reading import Transcript, parse
from runner.transcript.store import starts_before
from runner.transcript.writer import MAX_COMPRESSED_BYTES, TranscriptWriter

SECRET = "correct-horse-battery"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(st.characters(), max_size=12),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=6,
)


def begun(**fire):
    writer = TranscriptWriter(Redactor([SECRET]))
    writer.begin({"run_id": "a", "routine": "x"}, fire)
    return writer


def events_of(writer):
    return parse(writer.compressed(), "here")


def noise(length):
    return base64.b85encode(random.Random(length).randbytes(length)).decode()[:length]


def test_past_the_limit_it_keeps_its_start_and_its_end_in_bounded_memory():
    writer = begun(payload=noise(1_000_000))
    result = noise(250_000)
    tracemalloc.start()
    for number in range(60):
        writer.add("call", number=number, result=result)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    writer.add("end", status="red")

    assert held < MAX_COMPRESSED_BYTES
    assert MAX_COMPRESSED_BYTES / 2 < len(writer.compressed()) <= MAX_COMPRESSED_BYTES
    transcript = Transcript(events_of(writer))
    numbers = [call["number"] for call in transcript.calls]
    assert (numbers[0], numbers[-1], transcript.end["status"]) == (0, 59, "red")
    assert transcript.of_kind("cut")[0]["events"] == 60 - len(numbers)
    assert len(transcript.run["payload"]) == 1_000_000


def test_a_long_text_loses_its_middle_only_after_it_is_masked():
    writer = begun()
    writer.add("call", result="a" * 149_990 + SECRET + "b" * 400_000 + "the error")
    result = events_of(writer)[1]["result"]
    assert result.endswith("the error") and "characters are not in the transcript" in result
    assert SECRET[:8] not in result


def test_an_event_is_kept_whole_or_not_at_all():
    assert events_of(begun(payload="a" * 4_000_000))[0]["payload"] == "a" * 4_000_000
    [run] = events_of(begun(payload=noise(3_300_000)))
    assert run["is_fire_cut"] and "payload" not in run


def test_secrets_are_masked_everywhere_and_a_checkpoint_ends_nothing():
    writer = begun(payload={SECRET: [SECRET]}, text=f"use {SECRET}")
    writer.compressed()
    writer.add("call", input={"command": f"echo {SECRET}"}, result=base64.b64encode(SECRET.encode()).decode())
    text = gzip.decompress(writer.compressed()).decode()
    assert text.count("[REDACTED]") == 5 and SECRET not in text


@given(JSON)
def test_any_payload_comes_back_as_it_was(payload):
    assert events_of(begun(payload=payload))[0]["payload"] == payload


FIELDS = (
    "text",
    "at_s",
    "usage",
    "input",
    "tools",
    "files",
    "bullets",
    "cost_usd",
    "for",
    "status",
    "stdout",
)
KINDS = ("run", "step", "script", "prompt", "notice", "reply", "call", "error", "cut", "end", "later")


@given(st.sampled_from(KINDS), st.dictionaries(st.sampled_from(FIELDS), JSON, max_size=2))
def test_any_event_is_refused_or_shown_without_control_characters(kind, fields):
    writer = begun()
    writer.add(kind, **fields)
    try:
        transcript = Transcript(events_of(writer))
    except RunnerError:
        return
    text = "\n".join(TranscriptText(full=False).lines(transcript))
    assert "\r" not in text and "\x07" not in text


@pytest.mark.parametrize("limit", ["20270104T14", "20261231T00", "20300101T09"])
@given(st.datetimes(min_value=datetime(2000, 1, 1)))  # noqa: DTZ001
def test_the_patterns_match_exactly_the_older_names(limit, instant):
    for name in (
        f"{instant:%Y%m%dT%H%M%SZ}",
        f"{limit[:6]}{instant:%dT%H%M%SZ}",
        f"{limit[:9]}{instant:%H%M%SZ}",
    ):
        assert name.startswith(tuple(starts_before(limit))) == (name < limit)
