"""The page shows someone else's stream, with its past."""

from playwright.sync_api import expect

from foreact.runtime import EMBEDDED
from tests.brokers import brokering
from tests.page.screen import EXAMPLE, HOSTILE, OUTAGE, comes_to, runs
from tests.relay import relaying
from tests.server.talk import stream
from tests.servers import serving

NAME = f"line/3 #+ {HOSTILE}"
START = {"model": "breakfast-tos", "stream": NAME, "activity": "first", "horizon": 200}


def shows(page, labels, answer):
    def check(shown):
        assert (shown["now"], shown["past"]) == (len(labels), runs(labels))
        assert shown["predicted"] == [span["action"] for span in answer["timeline"]]

    comes_to(page, check)


def test_a_page_on_another_replica_shows_a_stream_with_its_past_and_alerts(visit):
    watch = [{"name": HOSTILE, "actions": ["fry_egg"], "lead": 8, "threshold": 1e-4}]
    asked = {**START, "output": ["timeline", "when", "next"], "watch": watch}
    bundle = EMBEDDED["breakfast-tos"]
    with brokering() as port:
        options = ["--mqtt", f"mqtt://127.0.0.1:{port}"]
        with (
            serving(bundle, options=options) as near,
            serving(bundle, options=options) as far,
            stream(far, **asked) as send,
        ):
            answer = send(type="frames", labels=EXAMPLE[:45])
            page = visit(near.url)
            page.get_by_label("Show").select_option(NAME)
            shows(page, EXAMPLE[:45], answer)
            expect(page.locator("#raised")).to_contain_text(HOSTILE)
            expect(page.locator("#remaining")).to_be_visible()

            for label in EXAMPLE[45:70]:
                answer = send(type="frames", labels=[label])
            shows(page, EXAMPLE[:70], answer)
            expect(page.locator("#alerts")).to_contain_text("began")
            expect(page.locator("main img")).to_have_count(0)
            page.close()


def test_it_waits_for_a_stream_and_follows_its_batches_resumes_and_resets(visit, server):
    page = visit(f"{server.url}/?stream=cell")
    expect(page.locator("#notice")).to_have_text("Waiting for the stream cell.")
    start = START | {"stream": "cell"}
    with stream(server, **start) as send:
        shows(page, EXAMPLE[:5], send(type="frames", labels=EXAMPLE[:5]))
        shows(page, EXAMPLE[:50], send(type="frames", labels=EXAMPLE[5:50]))
    expect(page.get_by_role("status")).to_have_text("Waiting")
    with stream(server, **start, offset=30, answer_from=50) as send:
        shows(page, EXAMPLE[:60], send(type="frames", labels=EXAMPLE[30:60]))
        send(type="reset", activity="second")
        shows(page, ["take_cup"], send(type="frames", labels=["take_cup"]))
    page.get_by_label("Show").select_option("")
    expect(page.locator("#source")).to_contain_text("example")


def test_it_shows_the_alerts_that_fell_into_its_outage(visit, server):
    watch = [{"name": "egg", "actions": ["fry_egg"], "lead": 8, "threshold": 1e-4}]
    start = START | {"stream": "away", "watch": watch}
    with relaying(server) as relay, stream(server, **start) as send:
        page = visit(f"{relay.url}/?stream=away", tolerating=OUTAGE)
        shows(page, EXAMPLE[:2], send(type="frames", labels=EXAMPLE[:2]))
        before = page.locator("#alerts li").count()
        relay.server = None
        relay.cut()
        missed = [send(type="frames", labels=[label]) for label in EXAMPLE[2:70]]
        relay.server = server
        shows(page, EXAMPLE[:70], missed[-1])
        count = sum(len(answer["alerts"]) for answer in missed)
        expect(page.locator("#alerts li")).to_have_count(min(before + count, 5))
        expect(page.locator("#alerts")).to_contain_text("began")
