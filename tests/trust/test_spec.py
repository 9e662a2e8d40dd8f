import json
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.trust.spec import Rejected, Sentinels, find, sign, verify, without_specs
from runner.trust.stringify import in_javascript_order, parse, stringify

MARKS = Sentinels("<<start>>", "<<end>>")
SECRET = "a-signing-" + "secret"
FIELDS = {
    "nonce": "n-1",
    "expires_at": "2030-01-01T00:00:00.000Z",
    "issued_by": {"linear_user_id": "ada"},
    "scope": {"intent": "ship", "domain": "backend"},
}
texts = st.text(st.characters(categories=["L", "N", "P", "S", "Z", "Cc", "Cs"]), max_size=8)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
keys = texts | st.integers(0, 2**33).map(str)
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=12)
pieces = st.lists(st.sampled_from([*MARKS, "{", "}", "[", '"a":', "1", ","]) | texts).map("".join)


def signed(**changes):
    return find(sign({**FIELDS, **changes}, SECRET, MARKS), MARKS)


@pytest.mark.needs("node")
def test_any_value_is_written_as_node_writes_it():
    documents = ["[2.0, -0.0, 1e21, 1e20, 1e-7, 0.000001, 1.5e300, 5e-324, 9007199254740993, 1E2]"]

    @settings(max_examples=300)
    @given(values)
    def collect(value):
        documents.append(json.dumps(value))

    collect()
    script = "for (const d of JSON.parse(fs.readFileSync(0))) console.log(JSON.stringify(JSON.parse(d)))"
    node = subprocess.run(["node", "-e", script], input=json.dumps(documents).encode(), capture_output=True)
    ours = [stringify(in_javascript_order(parse(document))) for document in documents]
    assert ours == node.stdout.decode().split("\n")[:-1]


@given(values, st.sampled_from([None, 2]))
def test_a_signed_spec_verifies_however_it_is_laid_out(value, indent):
    value = parse(json.dumps(value))
    document = json.dumps(json.loads(signed(scope={"intent": value})), indent=indent)
    assert verify(document, SECRET, {"ada"}).scope == {"intent": value}


@given(st.data())
def test_no_change_of_a_character_changes_what_a_spec_grants(data):
    document = signed()
    at = data.draw(st.integers(0, len(document) - 1))
    changed = document[:at] + data.draw(st.text(max_size=2)) + document[at + 1 :]
    with suppress(Rejected):
        assert verify(changed, SECRET, {"ada"}) == verify(document, SECRET, {"ada"})


@given(pieces)
def test_unsigned_text_is_no_spec_or_is_rejected(text):
    with suppress(Rejected):
        document = find(text, MARKS)
        assert document is None or not verify(document, SECRET, {"ada"})


@given(pieces, pieces, st.sampled_from(["", *MARKS]))
def test_a_spec_is_taken_out_of_any_text_around_it(before, after, lost):
    text = sign(FIELDS, SECRET, MARKS)
    signature = json.loads(find(text, MARKS))["_signature"]
    text = text.replace(lost, "") if lost and not (before or after) else f"{before}{text}{after}{signature}"
    assert not any(part in without_specs(text, MARKS) for part in (signature, "nonce", *MARKS))


def test_the_words_around_a_spec_are_kept():
    assert without_specs(f"Hello {sign(FIELDS, SECRET, MARKS)} and thanks", MARKS) == "Hello\nand thanks"


def test_only_the_known_parts_of_a_scope_are_passed_on():
    assert verify(signed(), SECRET, {"ada"}).scope == {"intent": "ship"}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"nonce": ""}, "nonce"),
        ({"expires_at": 1893456000}, "expires_at"),
        ({"issued_by": "ada"}, "linear_user_id"),
        ({"issued_by": {"linear_user_id": "ad"}}, "not on the list"),
        ({"scope": {}}, "scope"),
        ({"budget": {"max_cost_usd": 0}}, "above zero"),
        ({"budget": {"max_tool_calls": True}}, "above zero"),
        ({"budget": 5}, "object"),
    ],
)
def test_a_signed_spec_must_still_be_whole(changes, reason):
    with pytest.raises(Rejected, match=reason):
        verify(signed(**changes), SECRET, {"ada"})


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        ('{"a": {"b": 1, "\\u0062": 2}}', "duplicate key"),
        ('{"a": NaN}', "number"),
        ('{"a": 1e999}', "number"),
        ("[" * 33 + "]" * 33, "nested"),
        ("[" * 60_000, "nested"),
        ("[]", "object"),
        ("{}", "_signature"),
    ],
    ids=range(7),
)
def test_json_that_parsers_disagree_on_is_refused(document, reason):
    with pytest.raises(Rejected, match=reason):
        verify(document, SECRET, {"ada"})
