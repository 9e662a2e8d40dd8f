"""The `report_alerts` write, which sends findings to GitHub's code scanning as a SARIF file.

Each report replaces the routine's last one, so GitHub closes an alert that is not reported again. To send a
report twice therefore changes nothing.
"""

import base64
import gzip
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any
from urllib.parse import quote

from runner.github.writes.action import NUMBER, TEXT, WriteAction, WriteJob, WriteRefused, WriteRequest
from runner.github.writes.authorship import hashed

_MAX_MESSAGE_LENGTH = 2000
_MAX_FINGERPRINTED_BYTES = 10 << 20  # Past this much of a file, only their order tells alerts apart.
_RULE = re.compile(r"[\w./-]{1,100}", re.ASCII)
_REQUIRED_OF_A_RULE = ("shortDescription", "fullDescription", "help")
_ALERTS = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {
            "path": TEXT,
            "line": NUMBER,
            "rule": TEXT,
            "level": {"enum": ["error", "warning", "note"]},
            "message": TEXT,
        },
        "required": ["path", "line", "rule", "level", "message"],
        "additionalProperties": False,
    },
}


def _check(request: WriteRequest) -> dict[str, Any]:
    run = request.run
    if request.earlier_fields("report_alerts"):
        raise WriteRefused("This run has already staged its alerts.")
    if request.github.repository != run.repository:
        raise WriteRefused("Alerts can be reported only on the routine's own repository.")
    alerts = [_checked_alert(request, alert) for alert in request.arguments["alerts"]]
    return {
        "alerts": list(_with_fingerprints(request, alerts)),
        "tool": request.grant.tool or run.routine,
        "category": run.routine,
        "commit": run.commit,
        "ref": run.ref,
        "url": f"{run.web_url}/{request.github.repository}/security/code-scanning",
    }


def _checked_alert(request: WriteRequest, alert: Mapping[str, Any]) -> dict[str, Any]:
    assert request.read_file
    path, _ = request.read_file(alert["path"], 0)
    if alert["line"] < 1 or not _RULE.fullmatch(alert["rule"]):
        raise WriteRefused("An alert's `line` starts at 1, and its `rule` is a name such as hidden-download.")
    if not 0 < len(alert["message"].strip()) <= _MAX_MESSAGE_LENGTH:
        raise WriteRefused(f"An alert's `message` must have from 1 to {_MAX_MESSAGE_LENGTH:,} characters.")
    return {**alert, "path": path, "line": int(alert["line"])}


def _with_fingerprints(
    request: WriteRequest, alerts: Sequence[Mapping[str, Any]]
) -> Iterator[dict[str, Any]]:
    """Name each alert by the text of its line. GitHub then knows it in the next report, even if it has moved.

    The API makes no fingerprint by itself, and without one it may list the same alert twice.
    """
    assert request.read_file
    in_order = sorted(alerts, key=lambda alert: (alert["path"], alert["line"]))
    for path, in_file in groupby(in_order, key=lambda alert: alert["path"]):
        lines = request.read_file(path, _MAX_FINGERPRINTED_BYTES)[1].splitlines()
        seen: Counter[str] = Counter()
        for alert in in_file:
            text = lines[alert["line"] - 1].strip() if alert["line"] <= len(lines) else b""
            name = hashed(f"{path} {alert['rule']} {text.hex()}")
            seen[name] += 1
            yield {**alert, "fingerprint": f"{name}:{seen[name]}"}


def _sarif(fields: Mapping[str, Any]) -> dict[str, Any]:
    results = []
    for alert in fields["alerts"]:
        place = {"artifactLocation": {"uri": quote(alert["path"])}, "region": {"startLine": alert["line"]}}
        # SARIF reads square brackets as a link, and single braces as a placeholder.
        text = re.sub(r"[\\\[\]]", r"\\\g<0>", alert["message"]).replace("{", "{{").replace("}", "}}")
        results.append(
            {
                "ruleId": alert["rule"],
                "level": alert["level"],
                "message": {"text": text},
                "locations": [{"physicalLocation": place}],
                "partialFingerprints": {"primaryLocationLineHash": alert["fingerprint"]},
            }
        )
    rules = [
        {"id": rule, **{key: {"text": rule} for key in _REQUIRED_OF_A_RULE}}
        for rule in sorted({alert["rule"] for alert in fields["alerts"]})
    ]
    run = {
        "tool": {"driver": {"name": fields["tool"], "rules": rules}},
        "automationDetails": {"id": f"{fields['category']}/"},
        "results": results,
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _apply(job: WriteJob) -> str:
    packed = base64.b64encode(gzip.compress(json.dumps(_sarif(job.fields)).encode())).decode()
    report = {"commit_sha": job.fields["commit"], "ref": job.fields["ref"], "sarif": packed}
    job.github.call("POST", "/code-scanning/sarifs", report)
    return str(job.fields["url"])


ACTIONS = {
    "report_alerts": WriteAction(
        "one call with all findings; closes earlier ones that it lacks",
        {"alerts": _ALERTS},
        {},
        _check,
        _apply,
        lambda fields: len(fields["alerts"]),
    )
}
