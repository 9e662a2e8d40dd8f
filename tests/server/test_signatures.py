import hmac
import json
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.errors import RunnerError
from runner.server.signatures import BadSignature, Signed, verify

THEN = datetime.fromtimestamp(1_700_000_000, UTC)
VECTORS = {
    # GitHub's documentation, "Validating webhook deliveries".
    "github": Signed(
        {"x-hub-signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"},
        b"Hello, World!",
        "It's a Secret to Everybody",
        THEN,
    ),
    # Accepted by LinearWebhookClient.verify in @linear/sdk 104.2.0, which has no signer.
    "linear": Signed(
        {"linear-signature": "6eef6607e8d123e378b695ce2d8962a96165996ea73934996180bccda4b6b9e7"},
        '{"action":"create","type":"Issue","data":{"title":"café"},"webhookTimestamp":1700000000000}'.encode(),
        "vector-secret",
        THEN,
    ),
    # Made by webhooks.generateTestHeaderString in Stripe's library for Node, 23.4.0.
    "stripe": Signed(
        {
            "stripe-signature": "t=1700000000,"
            "v1=2e3024e839f0067de9c6920233a014b9635c4dd4b13dc74d4af01ce4be3b0285"
        },
        '{"id":"evt_1","object":"event","note":"café"}'.encode(),
        "vector-secret",
        THEN,
    ),
    # The test vector of the Standard Webhooks libraries.
    "standard": Signed(
        {
            "webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek",
            "webhook-timestamp": "1614265330",
            "webhook-signature": "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
        },
        b'{"test": 2432232314}',
        "whsec" + "_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
        datetime.fromtimestamp(1614265330, UTC),
    ),
    # RFC 6750, section 2.1.
    "bearer": Signed({"authorization": "Bearer mF_9.B5f-4.1JqM"}, b"{}", "mF_9.B5f-4.1JqM", THEN),
}
header_text = st.text(st.characters(max_codepoint=255))


def check(scheme, headers=None, **changes):
    vector = VECTORS[scheme]
    return verify("hub", scheme, vector._replace(headers={**vector.headers, **(headers or {})}, **changes))


def hex_mac(scheme, content):
    return hmac.digest(VECTORS[scheme].secret.encode(), content, "sha256").hex()


@pytest.mark.parametrize("scheme", VECTORS)
def test_the_vendors_vector_passes_and_fails_under_another_secret(scheme):
    assert check(scheme).body == VECTORS[scheme].body
    with pytest.raises(BadSignature):
        check(scheme, secret="b3RoZXI=")


@pytest.mark.parametrize("scheme", ["github", "linear", "stripe", "standard"])
def test_a_changed_body_fails(scheme):
    with pytest.raises(BadSignature):
        check(scheme, body=VECTORS[scheme].body + b" ")


@pytest.mark.parametrize(("scheme", "seconds"), [("linear", 60), ("stripe", 300), ("standard", 300)])
@pytest.mark.parametrize("side", [1, -1])
def test_a_signed_time_must_be_near(scheme, seconds, side):
    now = VECTORS[scheme].now
    check(scheme, now=now + timedelta(seconds=side * seconds))
    with pytest.raises(BadSignature, match="clock"):
        check(scheme, now=now + timedelta(seconds=side * (seconds + 1)))


@pytest.mark.parametrize(
    ("scheme", "header"), [(s, h) for s, vector in VECTORS.items() for h in vector.headers]
)
@settings(max_examples=30)
@given(value=header_text | st.from_regex(r"\A(t=[0-9]{1,30},v1=|v1,|sha256=|Bearer |[0-9]{1,30})\Z"))
def test_any_other_value_of_a_signed_header_is_refused(scheme, header, value):
    with pytest.raises(BadSignature):
        check(scheme, {header: value})


def test_one_good_signature_among_several_is_enough():
    stripe, standard = VECTORS["stripe"].headers, VECTORS["standard"].headers
    assert check("stripe", {"stripe-signature": f"v1=00,v0=11,{stripe['stripe-signature']}"}).key == "evt_1"
    rolled = {"webhook-signature": f"v1,AAAA {standard['webhook-signature']}"}
    assert check("standard", rolled).key == standard["webhook-id"]


def test_svix_names_for_the_standard_headers_work():
    vector = VECTORS["standard"]
    renamed = {name.replace("webhook", "svix"): value for name, value in vector.headers.items()}
    assert verify("hub", "standard", vector._replace(headers=renamed)) == check("standard")


def test_a_standard_secret_that_decodes_to_nothing_signs_nothing():
    with pytest.raises(RunnerError, match="not base64"):
        check("standard", secret="whsec_")


@pytest.mark.parametrize("scheme", ["github", "linear", "stripe", "standard"])
def test_no_unsigned_header_changes_a_deliverys_identity(scheme):
    unsigned = dict.fromkeys(("x-github-delivery", "linear-delivery", "idempotency-key", "svix-id"), "other")
    assert check(scheme, unsigned).key == check(scheme).key


def test_a_retry_with_a_newer_signed_time_is_the_same_delivery():
    body = VECTORS["linear"].body.replace(b"1700000000000", b"1700000009000")
    assert (
        check("linear", {"linear-signature": hex_mac("linear", body)}, body=body).key == check("linear").key
    )
    body = json.dumps({"id": "evt_1", "pending_webhooks": 2}).encode()
    header = f"t=1700000009,v1={hex_mac('stripe', b'1700000009.' + body)}"
    assert check("stripe", {"stripe-signature": header}, body=body).key == check("stripe").key


def test_linear_without_its_timestamp_is_refused():
    with pytest.raises(BadSignature, match="webhookTimestamp"):
        check("linear", {"linear-signature": hex_mac("linear", b"{}")}, body=b"{}")


def test_githubs_form_encoding_gives_the_json():
    payload = json.dumps({"title": "a + b & ü"}, ensure_ascii=False)
    body = urlencode({"payload": payload}).encode()
    arrival = check("github", {"x-hub-signature-256": f"sha256={hex_mac('github', body)}"}, body=body)
    assert arrival.body == payload.encode()


@given(
    key=header_text
    | st.sampled_from(["x" * 5000, "fire-1", "2027-01-01T00:00:00Z", "a.2", "ghp_" + "a" * 36])
)
def test_a_senders_id_becomes_a_short_plain_occurrence(key):
    occurrence = check("bearer", {"idempotency-key": key}).key
    assert re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", occurrence)
    assert not occurrence.startswith(("fire-", "ghp_"))
