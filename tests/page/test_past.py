"""The page has one past: what it shows is what it sent, and no control but Restart loses any."""

import json
import random

import pytest
from playwright.sync_api import expect

from foreact.runtime import EMBEDDED, load
from tests.page.screen import (
    EXAMPLE,
    FEATURES,
    OUTAGE,
    assert_predicted,
    choose,
    comes_to,
    pause,
    pick,
    plays_on,
    runs,
    scores_of,
)
from tests.relay import relaying

FIRST, SECOND = EMBEDDED
ACTIONS = sorted(set(EXAMPLE))


class Wire:
    """The labels that the page's newest question was asked about, as a server would gather them."""

    def __init__(self, page):
        self.labels, self._activities = [], {}
        page.on("websocket", self._listen)

    def _listen(self, socket):
        labels = []

        def sent(text):
            nonlocal labels
            message = json.loads(text)
            if message["type"] == "start":
                labels = self._activities.setdefault(message["activity"], [])
                del labels[message["offset"] :]
            labels += message.get("labels", [])
            if message["type"] == "query":
                self.labels = labels

        socket.on("framesent", sent)


class User:
    """Uses the controls, and remembers what the past must hold."""

    def __init__(self, page, relay, chance):
        self.page, self.relay, self.chance = page, relay, chance
        self.server, self.wire = relay.server, Wire(page)
        self.models = {name: load(name) for name in EMBEDDED}
        self.model, self.known, self.picked = FIRST, [], []

    def picks(self):
        actions = self.chance.choices(ACTIONS, k=self.chance.randint(1, 3))
        pick(self.page, actions)
        self.picked += actions

    def switches(self):
        self.model = SECOND if self.model == FIRST else FIRST
        choose(self.page, self.model)

    def glances_at_a_model_that_takes_features(self):
        choose(self.page, FEATURES)
        choose(self.page, self.model)

    def pauses_or_plays(self):
        self.page.locator("#play").dispatch_event("click")

    def changes_speed(self):
        self.page.get_by_label("Speed").select_option(self.chance.choice(["2", "20"]))

    def slides(self):
        self.page.get_by_label("Horizon").fill(str(self.chance.randint(5, 650)))

    def restarts(self):
        self.page.locator("#restart").dispatch_event("click")
        self.known, self.picked = [], []
        self.picks()

    def loses_the_link(self):
        self.relay.server = None
        self.relay.cut()

    def regains_the_link(self):
        self.relay.server = self.server

    def loses_a_reply(self):
        self.relay.replies_to_lose = 1

    def looks(self):
        self.regains_the_link()
        self.page.get_by_label("Horizon").fill("650")
        self.page.evaluate("new Promise(requestAnimationFrame)")
        if self.page.locator("#play").inner_text() == "Pause":
            self.pauses_or_plays()
        # Its last step is known by this pick, so the page has caught up once it shows it.
        marker = "stir_tea" if self.known[-1:] == ["stir_milk"] else "stir_milk"
        pick(self.page, [marker])

        def check(shown):
            labels = self.wire.labels
            assert labels[-1:] == [marker]
            assert shown["now"] == len(labels) > len(self.known)
            assert shown["past"] == runs(labels)[-len(shown["past"]) :]
            assert_predicted(shown, self.models[self.model], 650, labels=labels, fps=1)

        comes_to(self.page, check)
        labels = list(self.wire.labels)
        assert labels[: len(self.known)] == self.known
        added = iter(labels[len(self.known) :])
        assert all(action in added for action in self.picked)
        self.known, self.picked = labels, []
        self.pauses_or_plays()


def test_on_a_slow_link_the_past_that_it_shows_is_the_past_that_it_sent(visit, server):
    with relaying(server) as relay:
        page = visit(relay.url, tolerating=OUTAGE)
        user = User(page, relay, chance := random.Random(1))
        plays_on(page)
        relay.latency = 0.06
        moves = {
            user.picks: 6,
            user.switches: 5,
            user.glances_at_a_model_that_takes_features: 1,
            user.pauses_or_plays: 1,
            user.changes_speed: 1,
            user.slides: 2,
            user.restarts: 1,
            user.loses_the_link: 1,
            user.regains_the_link: 2,
            user.loses_a_reply: 2,
        }
        user.picks()
        for _ in range(6):
            for move in chance.choices(list(moves), list(moves.values()), k=9):
                move()
                page.wait_for_timeout(chance.choice([0, 0, 50, 200]))
            user.looks()


def begin_anew(page):
    pick(page, ["SIL"])
    page.get_by_role("button", name="Restart").click()


def test_restart_empties_the_past_and_no_pick_is_dropped(visit, server):
    with relaying(server) as relay:
        page = visit(relay.url, tolerating=OUTAGE)
        plays_on(page)
        pause(page)
        begin_anew(page)
        expect(page.locator("#observed li")).to_have_count(0)
        expect(page.locator("#notice")).to_contain_text("Pick an action")

        pick(page, within_a_step := ACTIONS[:3])
        expect(page.locator("#observed .name")).to_have_text(within_a_step)

        relay.server = None
        relay.cut()
        for action in (in_an_outage := ACTIONS[3:6]):
            pick(page, [action])
            expect(page.get_by_role("status")).to_have_text("Reconnecting")
        relay.server = server
        expect(page.locator("#observed .name")).to_contain_text(in_an_outage)


@pytest.mark.parametrize("then", ["switch back", "pick"])
def test_what_is_done_during_a_switch_costs_none_of_the_past(visit, server, then):
    with relaying(server) as relay:
        page = visit(relay.url, tolerating=OUTAGE)
        plays_on(page)
        pause(page)
        page.get_by_label("Horizon").fill("650")
        before = comes_to(page, lambda _: None)["now"]
        relay.server = None
        choose(page, SECOND)
        choose(page, FIRST) if then == "switch back" else pick(page, ["stir_tea"])
        relay.server = server
        page.get_by_role("button", name="stir_milk").click()
        expect(page.locator("#now")).to_have_text("stir_milk")
        past = comes_to(page, lambda _: None)["past"]
    assert [action for action, steps in past for _ in range(steps)][:before] == EXAMPLE[:before]


def test_a_switch_changes_neither_a_long_past_nor_its_score(visit, server):
    page, labels = visit(server.url), [*EXAMPLE[:100], *["stir_milk"] * 40, *EXAMPLE[:100]]
    expect(page.get_by_role("status")).to_have_text("Live")
    pause(page)
    begin_anew(page)
    pick(page, labels)

    # The slider neither blanks nor freezes the row of 30 s before.
    for name, horizon in ((FIRST, 20), (SECOND, 650), (FIRST, 650)):
        scores = scores_of(load(name), labels)

        def check(shown, scores=scores):
            assert (shown["now"], shown["scores"]) == (len(labels), scores)

        page.get_by_label("Horizon").fill(str(horizon))
        if horizon > 20:
            choose(page, FEATURES)
            expect(page.locator("#notice")).to_contain_text("it takes features")
            choose(page, name)
            expect(page.locator("#about")).to_contain_text(name)
        shown = comes_to(page, check)
    assert shown["past"] == runs(labels)
