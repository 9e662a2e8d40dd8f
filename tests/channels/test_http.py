import socket

import pytest

from runner.clock import Deadline
from runner.github.api import GitHub
from runner.github.names import repository_slug
from runner.network import http
from runner.network.failure import ServiceError
from tests.support.github_api import GitHubApi
from tests.support.service import Service, failing


def failure(url, **options):
    with pytest.raises(ServiceError) as caught:
        http.request("POST", url, **options)
    return caught.value


def test_a_refused_connection_is_safe_to_retry_and_does_not_show_the_path():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        error = failure(f"http://127.0.0.1:{closed.getsockname()[1]}/hush")
    assert (error.kind, "hush" in str(error)) == ("temporary", False)


def test_the_deadline_ends_a_hung_request_whose_fate_is_then_unknown():
    deadline = Deadline()

    def hang(service, request):
        deadline.cancel("time")
        service.closing.wait()

    with Service(hang) as service:
        assert failure(service.url, deadline=deadline).kind == "unknown"


def test_nothing_is_sent_once_the_deadline_has_passed():
    with Service() as service:
        assert failure(service.url, deadline=Deadline(0)).kind == "temporary"
    assert service.requests == []


def test_a_redirect_is_not_followed():
    with Service(lambda service, request: (307, "", {"Location": "/elsewhere"})) as service:
        assert http.request("POST", service.url).error().kind == "permanent"
    assert len(service.requests) == 1


@pytest.mark.parametrize("token", ["line\nbreak", "“quoted”"])
def test_a_mangled_credential_is_named_but_not_shown(token):
    with Service() as service:
        error = failure(service.url, headers={"Authorization": token})
    assert (error.kind, token[1:4] in str(error)) == ("permanent", False)


@pytest.mark.parametrize(
    ("status", "fate"),
    [
        (400, "permanent"),
        (429, "temporary"),
        (500, "unknown"),
        (502, "unknown"),
        (503, "temporary"),
        (522, "temporary"),
        (501, "permanent"),
        (504, "unknown"),
    ],
)
def test_a_status_decides_the_fate(status, fate):
    assert http.HttpResponse("host", status, {}, b"").error().kind == fate


@pytest.mark.parametrize(
    ("header", "wait"),
    [("7", 7), ("0.5", 0.5), ("-1", 0), ("Mon, 01 Jan 2001 00:00:00 GMT", 0), ("nan", None), ("soon", None)],
)
def test_retry_after_is_read_in_any_form(header, wait):
    assert http.HttpResponse("host", 429, {"retry-after": header}, b"").retry_after == wait


@pytest.mark.parametrize(
    ("url", "slug"),
    [
        ("https://github.com/acme/ops.git", "acme/ops"),
        ("https://github.com/acme/my.site/", "acme/my.site"),
        ("git@github.com:acme/ops.git", "acme/ops"),
        ("ssh://git@ssh.github.com:443/acme/ops", "acme/ops"),
        ("https://gitlab.com/acme/ops.git", None),
        ("/srv/acme/ops.git", None),
    ],
)
def test_the_repository_is_read_from_the_remote(url, slug):
    assert repository_slug({}, url) == slug


def test_github_says_who_may_write_and_who_may_read():
    with GitHubApi() as api:
        api.collaborators = {"keeper": "maintain", "sorter": "triage"}
        github, stranger = GitHub.find(api.env, ""), GitHub.find({**api.env, "GITHUB_TOKEN": ""}, "")
        assert [github.can_write(login) for login in ("keeper", "sorter", "other")] == [True, False, False]
        assert not github.is_public()
        assert not stranger.is_public()
        api.private = False
        assert stranger.is_public()
        api.faults.append(failing(500))
        with pytest.raises(ServiceError):
            github.is_public()


def test_a_branch_gets_one_pull_request():
    with GitHubApi() as api:
        github = GitHub.find(api.env, "")
        links = {
            github.open_pull_request(head="topic", base="main", title="Topic", body="") for _ in range(2)
        }
    assert (len(links), len(api.pulls)) == (1, 1)
