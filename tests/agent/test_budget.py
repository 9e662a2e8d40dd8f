import json
import unicodedata
from functools import cache
from itertools import chain, cycle, repeat

import pytest
from genai_prices import Usage as ListedUsage
from genai_prices import calc_price
from hypothesis import event, given, settings
from hypothesis import strategies as st

from runner.agent.budget import Meter
from runner.agent.media import show
from runner.agent.model import ModelError, Reply, Usage
from runner.agent.prices import price_of, price_problem
from runner.agent.session_types import CheckFailure
from runner.agent.sizes import clip
from runner.clock import Deadline
from runner.network.allow_list import AllowList
from runner.routine.schemas import built_in_model_names, model_id
from tests.agent.sessions import ECHO, briefing, last_said, play, run_with
from tests.support.image_rules import image_problem, image_tokens, images_in, without_images
from tests.support.media_files import pdf, picture
from tests.support.messages_api import MessagesApi, error, finish, use
from tests.support.messages_rules import SEARCH_USD, Billing, blocks
from tests.support.repos import BULLETS
from tests.support.toolbox import toolbox
from tests.support.website import WebPage, Website

TEXTS = ["plain words ", "漢字", "🙂", "\ufdfa", "\x00"]
FILES = {
    "large.png": picture(size=(2500, 2500)),
    "thin.png": picture(size=(2000, 1)),
    "scans.pdf": pdf(*[""] * 8),
    "dense.pdf": pdf("word " * 20_000),
    "page.txt": "<\ufdfa漢🙂\x01".encode() * 20_000,
}
RATE = st.floats(0.01, 80)
RATES = st.fixed_dictionaries({"input": RATE, "output": RATE, "cacheRead": RATE, "cacheWrite": RATE})
MOVES = st.lists(
    st.tuples(
        st.sampled_from(
            [
                "Echo",
                "Echo",
                "Read",
                "Read",
                "WebFetch",
                "WebSearch",
                "Task",
                "answer",
                "lost",
                "Finish",
                "Finish",
            ]
        ),
        st.sampled_from(TEXTS),
        st.integers(1, 5000),
        st.floats(0, 1) | st.just(1),
        st.sampled_from(["input", "cache_read", "cache_write"]),
    ),
    min_size=1,
    max_size=8,
)


class WorstModel:
    """Bills a token for each byte and each hidden thought, the dearest price of each image, and all that a
    search may take. It keeps its own books.
    """

    reviews = True

    def __init__(self, moves, bill, site_url):
        self._site_url = site_url
        self._moves = cycle(moves)
        self._bill = bill
        self.billed_usd = 0
        self.image_problems = []
        self.seen = set()

    def count(self, request, deadline):
        return None

    def send(self, request, deadline):
        move, text, times, share, billed_as = next(self._moves)
        messages = [
            {**message, "content": [without_images(block) for block in blocks(message["content"])]}
            for message in request.messages
        ]
        sent = json.dumps([request.system, request.tools, messages], ensure_ascii=False)
        said_so_far = [block for message in request.messages for block in blocks(message["content"])]
        thoughts = sum(block.get("hidden", 0) for block in said_so_far)
        images = [image for block in said_so_far for image in images_in(block)]
        # A tool's thread would swallow a failed assertion, so these are checked after the run.
        self.image_problems.append(image_problem(images))
        self.seen.add(f"{request.purpose} request, with images: {bool(images)}")
        self.seen.add(f"a fetched page was sent: {'URL: http' in sent}")
        prompt = len(unicodedata.normalize("NFKC", sent).encode()) + thoughts + 800 * bool(request.tools)
        prompt += sum(map(image_tokens, images))
        usage = Usage(**{billed_as: prompt}, output=round(request.max_tokens * share), regional=True)
        if request.purpose == "web":
            usage = Usage(**{billed_as: 100_000}, output=2 * usage.output, regional=True, searches=1)
        self.billed_usd += self._bill(request.model, usage) + usage.searches * SEARCH_USD
        if move == "lost":
            raise ModelError("cut", usage=None, retry=True, wait=0)
        arguments = {"text": text, "times": times, "prompt": text, "status": "green", "bullets": BULLETS}
        if request.purpose == "review":
            unmet = {"number": 1, "met": False, "reason": text * times}
            objection = json.dumps({"verdict": "done", "reason": text, "conditions": [unmet]})
            return Reply([{"type": "text", "text": objection}], "end_turn", usage)
        name = list(FILES)[times % len(FILES)]
        arguments |= {"file_path": name, "url": f"{self._site_url}/{name}", "query": text}
        call = {"type": "tool_use", "id": "toolu_1", "name": move, "input": arguments}
        said = {"type": "text", "text": text} if move == "answer" else call
        return Reply([{"type": "thinking", "hidden": usage.output}, said], "end_turn", usage)


def listed_usd(model, usage):
    counts = ListedUsage(
        input_tokens=usage.prompt,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
    )
    return float(calc_price(counts, model, provider_id="anthropic").total_price) * (
        1.1 if usage.regional else 1
    )


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The real Read tool and a website, which both have FILES. Each file is converted only once."""
    root = tmp_path_factory.mktemp("budget") / "checkout"
    pages = {f"/{name}": WebPage(content, "text/plain") for name, content in FILES.items()}
    with toolbox(root) as call, Website(pages) as site, pytest.MonkeyPatch.context() as patch:
        for name, content in FILES.items():
            (root / name).write_bytes(content)
        convert = show._convert
        once = cache(lambda kind, content, **options: convert(kind, content, Deadline(), **options))
        patch.setattr(show, "_convert", lambda kind, content, _, **options: once(kind, content, **options))
        patch.setenv("no_proxy", "*")
        yield call.tools["Read"], site


@settings(max_examples=250)
@given(
    moves=MOVES,
    rates=st.fixed_dictionaries({"own": RATES, "judge": RATES}),
    model=st.sampled_from(["own", "own", "claude-haiku-5-5", "claude-sonnet-4-5"]),
    cap=st.floats(0.3, 8) | st.floats(0.05, 1) | st.floats(0.001, 0.3),
    spent=st.floats(0, 0.5),
    failed_checks=st.lists(st.sampled_from(TEXTS), max_size=4),
    done_when=st.sampled_from([(), ("The report is whole.",)]),
)
def test_spend_never_passes_the_cap(sources, moves, rates, model, cap, spent, failed_checks, done_when):
    read, site = sources

    def bill(name, usage):
        if name not in rates:
            return listed_usd(name, usage)
        counts = (usage.input, usage.output, usage.cache_read, usage.cache_write)
        kinds = ("input", "output", "cacheRead", "cacheWrite")
        return sum(count * rates[name][kind] for count, kind in zip(counts, kinds, strict=True)) / 1e6

    worst, allowed = WorstModel(moves, bill, site.url), [cap * spent]
    meter = Meter(cap, rates, cap * spent, allowed.append)
    failures = iter([[CheckFailure("verify failed", text * 20_000)] for text in failed_checks])
    rounds = []
    run_with(
        worst,
        meter=meter,
        model_id=model,
        compliance="judge",
        grants=["Task", "WebFetch", "WebSearch"],
        tools=[ECHO, read],
        network=AllowList.parse([site.address]),
        prompt_context=briefing(instruction=" ".join(site.url + path for path in site.pages)),
        on_finish=lambda claim: next(failures, []),
        done_when=done_when,
        describe_files=lambda: [text * 20_000 for text in TEXTS],
        rounds=rounds,
        max_turns=8,
        max_tool_calls=12,
    )
    for case in worst.seen | {f"{round_.kind}, sent back: {round_.sent_back}" for round_ in rounds}:
        event(case)
    assert not any(worst.image_problems)
    assert cap * spent + worst.billed_usd <= meter.spent_usd + 1e-9
    assert meter.spent_usd <= min(cap, max(allowed) + 1e-9)


@pytest.mark.parametrize("text", TEXTS[:2])
def test_the_cap_holds_over_http_when_nothing_is_cached_and_every_byte_is_a_token(text):
    script = repeat(use("Echo", text=text, times=3000).but(output_tokens=500))
    run = play(MessagesApi(script, billing=Billing(bytes_per_token=1, caches=False)), cap=0.5)
    assert run.ending == "cost"
    assert 0.35 < run.api.billed_usd <= 0.5


def test_ten_cents_pay_for_ten_calls_a_huge_result_and_the_classifier():
    page = use("Echo", text="some words ", times=150).but(output_tokens=150)
    run = play([use("Echo", text="x", times=5_000_000), *[page] * 9, finish()], cap=0.1)
    assert (run.ending, run.review.verdict) == ("finished", "done")
    assert not any("nearly used up" in (step.note or "") for step in run.steps)


@pytest.mark.parametrize("cap", [0.1, 0.3, 0.6])
def test_an_agent_that_heeds_the_warning_can_finish_and_be_reviewed(cap):
    def work(body):
        warned = "budget is nearly used up" in last_said(body)
        return finish("amber") if warned else use("Echo", text="word ", times=2000).but(output_tokens=600)

    run = play(repeat(work), cap=cap, max_turns=500, compliance="claude-sonnet-5-6")
    assert (run.ending, run.review.verdict) == ("finished", "done")
    assert cap / 4 < run.api.billed_usd <= cap


def test_a_long_prompt_on_a_small_budget_is_counted_rather_than_refused():
    run = play([finish()], cap=0.1, prompt_context=briefing(instruction="Check the feed. " * 3000))
    assert run.ending == "finished"


def test_the_classifiers_share_survives_an_agent_that_uses_all_it_may():
    def greedy(body):
        return (use("Echo") if body["max_tokens"] >= 2000 else finish()).but(output_tokens=10**6)

    run = play(repeat(greedy), cap=0.3, compliance="claude-opus-5-6")
    assert (run.ending, run.review.verdict) == ("finished", "done")


@pytest.mark.parametrize("meter", [Meter(0, {}), Meter(1, {}, spent_usd=1)])
def test_with_nothing_left_nothing_is_sent(meter):
    run = play([finish()], meter=meter)
    assert (run.ending, run.api.requests) == ("cost", [])


def test_attempts_of_unknown_cost_draw_on_the_same_budget():
    run = play(chain(repeat(error(504, retry_after=0), 5), [finish()]), cap=0.1)
    assert run.ending == "cost" and run.meter.spent_usd <= 0.1


@pytest.mark.parametrize(
    "model", ["claude-sonnet-5-6", "claude-haiku-5-5", "claude-sonnet-4-5", "claude-opus-4-7"]
)
@pytest.mark.parametrize("prompt", [1000, 100_000, 100_001, 200_001])
def test_costs_agree_with_the_price_table_in_every_tier(model, prompt):
    usage = Usage(input=prompt - 700, output=900, cache_read=400, cache_write=300)
    assert price_of(model, {}).cost(usage) == pytest.approx(listed_usd(model, usage))


def test_regional_inference_costs_a_tenth_more():
    output = Usage(output=10**6)
    assert price_of("us.anthropic.claude-sonnet-5-6", {}).cost(output) == pytest.approx(11)
    run = play([finish().but(usage={"inference_geo": "us"})], compliance=None)
    assert run.meter.spent_usd == pytest.approx(run.api.billed_usd * 1.1)


def test_a_model_needs_a_price_and_the_configs_price_wins():
    assert '"prices": {"claude-sonnet-9"' in price_problem("claude-sonnet-9", {})
    own = price_of("claude-sonnet-5-6", {"claude-sonnet-5-6": {"input": 4, "output": 8}})
    assert own.cost(Usage(10**6, 10**6, 10**6, 10**6)) == pytest.approx(4 + 8 + 4 + 5)


@given(st.text(st.characters(), max_size=600), st.integers(100, 500))
def test_clipped_text_is_valid_fits_and_says_so(text, limit):
    data, clipped = text.encode(errors="replace"), clip(text, limit)
    assert len(clipped.encode()) <= limit
    assert clipped == data.decode() if len(data) <= limit else "bytes clipped" in clipped


@pytest.mark.parametrize("name", built_in_model_names())
def test_a_built_in_model_has_a_price(name):
    """Preflight and `validate` take this for granted, so that they need not load the table."""
    assert price_problem(model_id(name), {}) is None
