"""What Anthropic and Bedrock require of a request: a workspace, an unedited history and an API version."""

import pytest

from tests.agent.test_providers import FEDERATION, bedrock
from tests.support.cloud_apis import RUNNER_TOKEN, CloudApis
from tests.support.messages_api import Answer, MessagesApi, error, finish, say, think, use

READ = use("Read", file_path="README.md")
WORKSPACE = {"ANTHROPIC_WORKSPACE_ID": "wrkspc_01"}


def text(content):
    return Answer(({"type": "text", "text": content},))


@pytest.mark.parametrize("login", ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"])
def test_a_key_that_spans_workspaces_is_sent_with_its_workspace(origin, repo, login):
    repo.add_routine("report")
    with MessagesApi([finish()]) as api:
        api.workspace = "wrkspc_01"
        key = {"ANTHROPIC_API_KEY": None, login: api.env["ANTHROPIC_API_KEY"]}
        repo.routine("run", "report", env=api.env | key | WORKSPACE, expect=0)
    assert origin.lines("report")[0]["status"] == "green"


def test_a_missing_workspace_is_named(repo):
    repo.add_routine("report")
    with MessagesApi([finish()]) as api:
        api.workspace = "wrkspc_01"
        done = repo.routine("run", "report", env=api.env | {"ANTHROPIC_WORKSPACE_ID": ""}, expect=1)
    assert "ANTHROPIC_WORKSPACE_ID" in done.stdout


def test_a_federated_token_is_sent_with_no_workspace(repo):
    repo.add_routine("report")
    with CloudApis([finish()]) as api:
        job = {
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{api.url}/oidc?api-version=2.0",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": RUNNER_TOKEN,
            "ANTHROPIC_API_KEY": "",
        }
        repo.routine("run", "report", env=api.env | FEDERATION | job | WORKSPACE, expect=0)


def test_a_workflow_passes_the_workspace(repo):
    repo.configure(install="git+https://example.com/routine-runner@" + "0" * 40)
    repo.add_routine("report", schedule="0 9 * * *")
    repo.routine("sync", expect=0)
    workflows = [path.read_text() for path in (repo.path / ".github/workflows").iterdir()]
    with_key = [one for one in workflows if "ANTHROPIC_API_KEY" in one]  # The doctor's job has it too.
    assert ["secrets.ANTHROPIC_WORKSPACE_ID" in one for one in with_key] == [True, True]


@pytest.mark.parametrize("blank", ["", "\n\n"])
def test_blank_text_between_two_thoughts_goes_back_as_it_came(repo, blank):
    repo.add_routine("report")
    with MessagesApi([text(blank) + think() + READ, finish()]) as api:
        repo.routine("run", "report", env=api.env, expect=0)
    sent = api.turns[1]["messages"][1]["content"]
    assert [block["type"] for block in sent] == ["thinking", "text", "thinking", "tool_use"]
    assert (sent[1]["text"], api.refusals) == (blank, [])


def test_blank_text_is_left_out_once_the_api_refuses_it(repo):
    repo.add_routine("report")
    refusal = error(400, "messages: text content blocks must be non-empty")
    with MessagesApi([text("") + READ, refusal, say(" ") + READ, finish()]) as api:
        repo.routine("run", "report", env=api.env, expect=0)
    replies = [one["content"] for one in api.turns[-1]["messages"] if one["role"] == "assistant"]
    assert [[block["type"] for block in reply] for reply in replies] == [["thinking", "tool_use"]] * 2


@pytest.mark.parametrize(
    ("model", "is_old"),
    [
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", True),
        ("claude-sonnet-4-6", True),
        ("claude-opus-4-7", False),
    ],
)
def test_each_model_on_bedrock_is_sent_a_version_that_it_takes(repo, model, is_old):
    repo.add_routine("report", model=model)
    with CloudApis([finish()]) as api:
        repo.routine("run", "report", env=bedrock(api, None), expect=0)
    agent, classifier = (body["anthropic_version"] == "bedrock-2023-05-31" for body in api.requests)
    assert (agent, classifier) == (is_old, False)
