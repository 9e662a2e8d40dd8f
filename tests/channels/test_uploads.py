"""Files, titles and the plain style, through the real sender to each service's stand-in."""

from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.channels.linked_file import LinkedFile
from runner.channels.registry import find_channel, open_channel
from runner.markup.file_links import link_targets
from tests.channels.posting import channel_for, message, send, serving, texts
from tests.support.chat_services import Discord, Slack
from tests.support.media_files import picture
from tests.support.service import accept_then_drop, failing, limited, normal
from tests.support.smtp import MailServer

PNG = picture(noisy=True)
CHATS = ["slack-bot", "discord", "telegram"]
WEBSITE = "https://github.com/acme/ops/blob/abc/"


def with_files(files, **fields):
    """A message whose response shows each of these files as an image."""
    linked = [
        LinkedFile(
            path, len(content), [path], "abc", WEBSITE + quote(path), lambda _, content=content: content
        )
        for path, content in files.items()
    ]
    return message("\n\n".join(f"![Figure]({quote(path)})" for path in files), files=linked, **fields)


def uploads(service):
    return [(file["name"], file["content"]) for file in service.files]


def mail_channel(server, **settings):
    return open_channel(find_channel({"it": {"type": "email", **settings}}, "it"), server.env, "")


def mail_files(mail):
    parts = (part for part in mail.walk() if part.get_filename())
    return [
        (part.get_filename(), part.get_content_disposition(), part.get_payload(decode=True)) for part in parts
    ]


@pytest.mark.parametrize("kind", CHATS)
def test_ten_files_are_uploaded_and_an_empty_one_and_the_rest_are_linked(kind):
    files = {"r/empty.txt": b"", **{f"r/{number}.csv": b"a,b\r\n%d" % number for number in range(11)}}
    with serving(kind) as (service, channel):
        assert send(channel, with_files(files)).problem is None
    assert uploads(service) == [(f"{number}.csv", files[f"r/{number}.csv"]) for number in range(10)]
    assert "".join(service.texts).count(WEBSITE) == 2


@pytest.mark.parametrize("kind", ["slack", "github-issue", "github-comment"])
def test_a_channel_with_no_uploads_links_to_the_commit(kind):
    with serving(kind) as (service, channel):
        assert send(channel, with_files({"r/a b.png": PNG})).problem is None
    assert f"{WEBSITE}r/a%20b.png" in texts(service)[0]


@pytest.mark.parametrize("kind", CHATS)
def test_a_file_that_the_service_refuses_is_linked(kind):
    with serving(kind) as (service, channel):
        service.max_file_bytes = 1000
        result = send(channel, with_files({"r/big.png": PNG, "r/small.csv": b"1,2"}))
    assert (result.problem, uploads(service)) == (None, [("small.csv", b"1,2")])
    assert result.refused_upload and f"{WEBSITE}r/big.png" in service.texts[1]


@pytest.mark.parametrize(("kind", "requests_before"), [("slack-bot", 3), ("discord", 1), ("telegram", 1)])
def test_an_upload_is_repeated_after_a_rate_limit_and_never_after_a_lost_reply(kind, requests_before):
    post = with_files({"r/a.png": PNG})
    with serving(kind, *[normal] * requests_before, limited(600)) as (service, channel):
        first = send(channel, post)
        assert (first.done, first.part, service.files) == (False, 1, [])
        service.faults = [*[normal] * (requests_before - 1), accept_then_drop]
        second = send(channel, post, part=first.part, thread=first.thread)
    assert second.done and second.doubt
    assert (len(service.texts), uploads(service)) == (1, [("a.png", PNG)])


def test_slack_repeats_the_steps_that_share_nothing_and_finds_the_id_of_a_named_channel():
    with Slack(normal, normal, accept_then_drop) as slack:
        result = send(channel_for("slack-bot", slack, channel="#reports"), with_files({"r/a.png": PNG}))
    assert (result.problem, uploads(slack)) == (None, [("a.png", PNG)])
    assert slack.files[0]["thread"] == "1800000000.000001"
    assert not any("authorization" in sent.headers for sent in slack.requests if "/upload/" in sent.path)


def test_a_later_attempt_uploads_to_a_named_slack_channel_and_a_later_post_joins_its_thread():
    post = with_files({"r/a.png": PNG})
    with Slack(normal, limited(3600)) as slack:
        first = send(channel_for("slack-bot", slack, channel="#reports"), post)
        assert (first.done, first.part) == (False, 1)
        again = send(channel_for("slack-bot", slack, channel="#reports"), post, part=1, thread=first.thread)
        send(channel_for("slack-bot", slack, channel="#reports"), thread=again.thread)
    assert (again.refused_upload, uploads(slack)) == (None, [("a.png", PNG)])
    assert slack.files[0]["thread"] == slack.posts[1]["thread"] == "1800000000.000001"


def test_an_upload_joins_the_thread_of_a_discord_forum_which_has_the_title():
    with Discord(forum=True) as discord:
        result = send(channel_for("discord", discord), with_files({"r/a.png": PNG}, given_title="Week 9"))
    assert discord.threads == {discord.files[0]["thread"]} == {result.thread}
    assert discord.requests[1].json["thread_name"] == "Week 9"


def test_telegram_gets_as_a_document_what_it_takes_as_no_photo():
    files = {"a.png": PNG, "narrow.png": picture(size=(2100, 100)), "not.png": b"text", "a.svg": b"<svg/>"}
    with serving("telegram") as (telegram, channel):
        assert send(channel, with_files(files)).problem is None
    assert [file["kind"] for file in telegram.files] == ["photo", "document", "document", "document"]
    assert uploads(telegram) == list(files.items())


@pytest.mark.parametrize("kind", ["linear-ticket", "linear-comment"])
def test_linear_shows_an_upload_in_one_comment_however_often_it_is_sent(kind):
    with serving(kind) as (linear, channel):
        for _ in range(2):
            assert send(channel, with_files({"r/a.png": PNG})).problem is None
    [issue] = linear.issues
    [comment] = [comment for comment in issue["comments"] if comment.startswith("![a.png](<")]
    assert linear.assets[comment.removeprefix("![a.png](<").removesuffix(">)")] == PNG


def test_a_webhook_gets_the_title_and_where_each_file_is():
    with serving("webhook") as (receiver, channel):
        send(channel, with_files({"a.png": PNG}, given_title="Week 9"))
    event = receiver.posts[0]["event"]
    assert event["title"] == "Week 9"
    assert event["files"] == [{"path": "a.png", "size": len(PNG), "commit": "abc", "url": f"{WEBSITE}a.png"}]


def test_a_mail_shows_pictures_in_place_and_attaches_the_rest(tmp_path):
    files = {"r/a.png": PNG, "r/März.csv": b"a\r\nb\n\xff", "r/b.eml": b"To: x\n\nhi", "r/c.svg": b"<svg/>"}
    with MailServer(tmp_path) as server:
        assert send(mail_channel(server), with_files(files)).problem is None
    [mail] = server.mails
    assert mail_files(mail) == [
        (path[2:], "inline" if content == PNG else "attachment", content) for path, content in files.items()
    ]
    [image] = [part for part in mail.walk() if part.get_content_type() == "image/png"]
    html = mail.get_body(["html"]).get_content()
    assert html.count("<img") == 1 and f'src="cid:{image["Content-ID"][1:-1]}"' in html


def test_a_mail_that_is_too_large_goes_with_links_and_one_that_some_have_is_not_repeated(tmp_path):
    with MailServer(tmp_path, max_bytes=50_000) as server:
        result = send(mail_channel(server), with_files({"r/a.png": PNG}))
        partly = send(
            mail_channel(server, to="a@example.com, nobody@example.com"), with_files({"a.csv": b"1"})
        )
    assert result.problem is None and "552" in str(result.refused_upload)
    assert f"{WEBSITE}r/a.png" in server.mails[0].get_body(["plain"]).get_content()
    assert partly.error.kind == "permanent"
    assert [len(mail_files(mail)) for mail in server.mails] == [0, 1]


def test_the_files_of_a_mail_share_its_limit():
    channel = open_channel(find_channel({}, "email"), {}, "")
    post = with_files({"a": bytes(9 * 10**6), "b": bytes(9 * 10**6), "c": b"small"})
    assert [file.path for file in channel.files_to_upload(post)] == ["a", "c"]


def test_names_and_titles_stay_text(tmp_path):
    name = 'a"; x="\r\nBcc: x@example.com <!channel> @everyone =?utf-8?q?=0A?= `*_\u202egnp.png'
    title = "Hi\r\nBcc: x@example.com =?utf-8?q?=0A?= <!channel> @everyone <b>*"
    post = with_files({name: PNG}, given_title=title)
    for kind in CHATS:
        with serving(kind) as (service, channel):
            assert send(channel, post).problem is None
            service.max_file_bytes = 1
            assert send(channel, post).problem is None
        assert uploads(service) == [(post.files[0].name, PNG)]
        assert [sent["pings"] for sent in service.posts] == [[], [], []]
    with MailServer(tmp_path) as server:
        send(mail_channel(server), post)
    [mail] = server.mails
    assert mail_files(mail) == [(post.files[0].name, "inline", PNG)]
    assert mail["Subject"].startswith("Hi Bcc:") and not any(part["Bcc"] for part in mail.walk())


@pytest.mark.parametrize(
    ("fields", "title"),
    [
        ({}, "Week 9"),
        ({"status": "red"}, "[red] Week 9"),
        ({"status": "amber", "plain": True}, "Week 9"),
        ({"given_title": None, "plain": True}, "daily (2027-03-01)"),
    ],
)
def test_an_issue_has_the_title(fields, title):
    with serving("linear-ticket") as (linear, channel):
        send(channel, message(**{"given_title": "Week 9", **fields}))
    assert linear.issues[0]["title"] == title
    assert "Week 9" not in linear.issues[0]["description"]


def test_a_plain_post_that_is_cut_short_names_no_record():
    with serving("discord") as (discord, channel):
        send(channel, message("word " * 10_000, plain=True))
    assert set(" ".join(discord.texts).split()) == {"word", "…"}


@pytest.mark.parametrize("kind", [*CHATS, "slack", "github-issue"])
def test_a_plain_post_never_points_at_the_repository(kind):
    with serving(kind) as (service, channel):
        service.max_file_bytes = 1
        assert send(channel, with_files({"r/empty.txt": b"", "r/a.png": PNG}, plain=True)).problem is None
    [text] = texts(service)
    assert "Figure" in text and WEBSITE not in text and "git show" not in text


def test_a_plain_mail_that_is_too_large_goes_without_its_files_or_links(tmp_path):
    with MailServer(tmp_path, max_bytes=50_000) as server:
        assert send(mail_channel(server), with_files({"r/a.png": PNG}, plain=True)).refused_upload
    [mail] = server.mails
    assert not any(WEBSITE in mail.get_body([kind]).get_content() for kind in ("plain", "html"))


def test_a_refused_link_after_a_refused_upload_fails_the_post():
    with serving("discord", normal, failing(404), failing(404)) as (_, channel):
        result = send(channel, with_files({"a.png": PNG}))
    assert (result.error.kind, result.refused_upload) == ("permanent", None)


def test_links_are_found_in_every_form_but_not_in_code():
    markdown = (
        "![a](./r/a.png 'title') [b](</r/b c.csv>) [c][ref] [again](r/x/../a.png?raw=1#top) `[d](d)`\n\n"
        "[web](https://example.com/e) [host](//example.com/f) [here](#g)\n\n    [h](h)\n\n[ref]: r/%C3%A4.pdf"
    )
    assert link_targets(markdown) == ["r/a.png", "r/b c.csv", "r/ä.pdf"]


@settings(max_examples=100)
@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="/"), min_size=1))
def test_any_name_is_found_again_in_a_link(name):
    assert link_targets(f"![x]({quote(f'r/{name}.png')})") == [f"r/{name}.png"]
