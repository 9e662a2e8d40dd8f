"""Cloud clients read the process's environment, so they run only in a command's cleaned one."""

import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from runner.agent import claude
from tests.agent.sessions import run_with
from tests.support.cloud_apis import AWS_KEY_ID, RUNNER_TOKEN, CloudApis
from tests.support.messages_api import error, finish, use
from tests.support.repos import DUMMY_KEY

FEDERATION = {"ANTHROPIC_FEDERATION_RULE_ID": "fdrl_1", "ANTHROPIC_ORGANIZATION_ID": "org-1"}


def bedrock(api, _):
    return {
        "CLAUDE_CODE_USE_BEDROCK": "1",
        "ANTHROPIC_BEDROCK_BASE_URL": api.url,
        "AWS_REGION": "eu-west-1",
        "AWS_ACCESS_KEY_ID": AWS_KEY_ID,
        "AWS_SECRET_ACCESS_KEY": DUMMY_KEY,
        "AWS_PROFILE": "",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_BEARER_TOKEN_BEDROCK": "",  # As a workflow passes a secret that is not set.
    }


def vertex(api, folder):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {
        "type": "service_account",
        "project_id": "project",
        "client_email": "runner@example.com",
        "private_key": key.decode(),
        "token_uri": f"{api.url}/google-token",
    }
    (folder / "account.json").write_text(json.dumps(account))
    return {
        "CLAUDE_CODE_USE_VERTEX": "true",
        "ANTHROPIC_VERTEX_BASE_URL": f"{api.url}/vertex",
        "CLOUD_ML_REGION": "europe-west1",
        "ANTHROPIC_VERTEX_PROJECT_ID": "project",
        "GOOGLE_APPLICATION_CREDENTIALS": str(folder / "account.json"),
        "NO_GCE_CHECK": "true",
    }


def foundry(api, _):
    return {
        "CLAUDE_CODE_USE_FOUNDRY": "1",
        "ANTHROPIC_FOUNDRY_BASE_URL": f"{api.url}/anthropic",
        "ANTHROPIC_FOUNDRY_API_KEY": DUMMY_KEY,
        "ANTHROPIC_FOUNDRY_RESOURCE": "",
    }


@pytest.mark.parametrize(
    ("settings", "model", "premium"),
    [
        (bedrock, "global.anthropic.claude-sonnet-5-6", 1),
        (vertex, "claude-sonnet-5-6", 1.1),
        (foundry, "claude-sonnet-5-6", 1),
    ],
)
def test_a_routine_runs_on_a_cloud_provider(origin, repo, tmp_path, settings, model, premium):
    repo.add_routine("report", "Write the report. " * 300, model="claude-sonnet-5-6")
    with CloudApis([use("Write", file_path="reports/report/a.md", content="A"), finish()]) as api:
        repo.routine(
            "run", "report", env={**settings(api, tmp_path), "ANTHROPIC_API_KEY": "unused"}, expect=0
        )
    (line,) = origin.lines("report")
    assert (line["status"], api.turns[0]["model"]) == ("green", model)
    assert line["tokens"]["cache_read"] > 1000
    assert line["cost_usd"] == pytest.approx(api.billed_usd * premium, abs=1e-4)
    assert all("unused" not in json.dumps(served.headers) for served in api.served)


def from_github(api, token=RUNNER_TOKEN):
    job = {"ACTIONS_ID_TOKEN_REQUEST_URL": f"{api.url}/oidc?api-version=2.0", "ANTHROPIC_API_KEY": ""}
    return claude.connect({**api.env, **FEDERATION, **job, "ACTIONS_ID_TOKEN_REQUEST_TOKEN": token})


@pytest.mark.parametrize(("token_seconds", "exchanges"), [(3600, 1), (1, 3)])
def test_each_renewal_of_access_asks_github_for_a_new_token(token_seconds, exchanges):
    with CloudApis([use("Echo"), finish()], token_seconds) as api:
        run = run_with(from_github(api))
    assert (run.review.verdict, len(api.exchanged)) == ("done", exchanges)


@pytest.mark.parametrize(("rejections", "ending"), [(1, "finished"), (2, "api_error")])
def test_access_that_was_revoked_is_renewed_once(rejections, ending):
    with CloudApis([use("Echo"), *[error(401)] * rejections, finish()]) as api:
        run = run_with(from_github(api))
    assert (run.ending, len(api.exchanged)) == (ending, 2)


def test_a_job_that_github_refuses_is_told_why_and_charged_nothing():
    with CloudApis([finish()]) as api:
        run = run_with(from_github(api, "another"))
    assert (run.ending, run.meter.spent_usd, api.requests) == ("api_error", 0, [])
    assert "401 when asked for an OIDC token" in run.detail


@pytest.mark.parametrize(
    ("env", "problem"),
    [
        ({"ANTHROPIC_API_KEY": " "}, "ANTHROPIC_API_KEY is not set"),
        ({"ANTHROPIC_API_KEY": "“key”"}, "copy it again"),
        (FEDERATION, "id-token: write"),
        ({"CLAUDE_CODE_USE_BEDROCK": "1"}, "AWS_REGION"),
        ({"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "global"}, "ANTHROPIC_VERTEX_PROJECT_ID"),
        ({"CLAUDE_CODE_USE_VERTEX": "1", "CLAUDE_CODE_USE_FOUNDRY": "1"}, "keep one"),
    ],
)
def test_missing_credentials_are_named(env, problem):
    (found,) = claude.credential_problems(env)
    assert problem in found


def test_aws_keys_are_the_models_only_when_bedrock_signs_with_them():
    assert "AWS_SECRET_ACCESS_KEY" in claude.credential_names({"CLAUDE_CODE_USE_BEDROCK": "1"})
    assert "AWS_SECRET_ACCESS_KEY" not in claude.credential_names({"CLAUDE_CODE_USE_BEDROCK": "0"})
