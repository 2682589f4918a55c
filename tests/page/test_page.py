import re

import pytest
from playwright.sync_api import expect

from foreact.core.store.publishing import publish, rollback
from foreact.runtime import EMBEDDED, load
from tests import synthetic
from tests.page.screen import (
    EXAMPLE,
    FEATURES,
    HOSTILE,
    LABELS,
    OUTAGE,
    PAPER,
    assert_predicted,
    choose,
    comes_to,
    pause,
    pick,
    plays_on,
)
from tests.relay import relaying
from tests.server.talk import variant
from tests.servers import eventually, serving


def shows_the_example_as_predicted(page, model, horizon):
    def check(shown):
        assert shown["rows"]
        assert_predicted(shown, model, horizon, labels=EXAMPLE[: shown["now"]], fps=1)

    comes_to(page, check)


def test_it_opens_playing_and_the_slider_and_the_model_change_the_prediction(visit, server):
    page, (first, second) = visit(server.url), map(load, EMBEDDED)
    plays_on(page)
    expect(page.locator("#hindsight")).to_contain_text(re.compile(r"10\ss before: \d+% right"))
    pause(page)
    shows_the_example_as_predicted(page, first, 60)

    page.get_by_label("Horizon").fill("199")
    page.get_by_label("Horizon").press("ArrowRight")
    shows_the_example_as_predicted(page, first, 200)

    choose(page, second.info.name)
    expect(page.locator("#about")).to_contain_text(second.info.version)
    shows_the_example_as_predicted(page, second, 200)

    page.get_by_label("Horizon").fill("650")
    expect(page.locator("#legend")).to_contain_text("SIL (no action)")
    expect(page.locator("#legend")).to_contain_text("<end> (the activity is over)")


def test_a_watch_that_the_user_sets_gives_the_models_alerts(visit, server, trained):
    publish(trained, server.models, "scripted")
    page, model = visit(server.url), load(trained)
    expect(page.get_by_role("status")).to_have_text("Live")
    pause(page)
    choose(page, "scripted")
    page.get_by_label("Warn me").fill("4")
    page.get_by_label("Action to watch").select_option("mix")
    page.get_by_role("button", name="Watch", exact=True).click()

    dataset = synthetic.scripted()
    labels = [dataset.actions[label] for label in dataset.test[0].labels[1 :: synthetic.FPS]]
    stream = model.stream(fps=1, watch=[{"name": "mix", "actions": ["mix"], "lead": 4}])
    states = [[alert.state for alert in stream.send(labels=[label]).alerts] for label in labels]
    raised, began = states.index(["raised"]) + 1, states.index(["began"]) + 1
    pick(page, labels[:raised])
    expect(page.locator("#raised")).to_have_text("Alert: mix is about to begin")
    left = model.anticipate(labels=labels[:raised], fps=1, actions=["<end>"]).when[0].seconds[1]
    expect(page.locator("#remaining-time")).to_have_text(f"{left:.0f}\xa0s")
    pick(page, labels[raised:began])
    expect(page.locator("#alerts li").first).to_have_text(f"0:{began:02}mixbegan")
    expect(page.locator("#alerts li")).to_have_count(sum(map(len, states[:began])))
    expect(page.locator("#raised")).to_be_hidden()
    page.get_by_label("Stop watching mix").click()
    expect(page.locator("#watches li")).to_have_count(0)


def test_it_asks_for_the_key_carries_on_after_an_outage_and_is_never_recorded(visit, tmp_path):
    path, env = EMBEDDED["breakfast-tos"], {"FOREACT_API_KEY": "a-key-for-the-page"}
    with (
        serving(path, env=env, options=["--record", tmp_path]) as server,
        relaying(server) as relay,
    ):
        page = visit(relay.url, tolerating=["status of 401", *OUTAGE])
        for key, hint in (("wrong", "FOREACT_API_KEY"), (server.key, "refused")):
            expect(page.locator("#key-hint")).to_contain_text(hint)
            page.get_by_label("Key", exact=True).fill(key)
            page.keyboard.press("Enter")
        plays_on(page)
        relay.server = None
        relay.cut()
        expect(page.get_by_role("status")).to_have_text("Reconnecting")
        relay.server = server
        plays_on(page)
        pause(page)
        shows_the_example_as_predicted(page, load(path), 60)
        assert server.key not in page.url
        page.close()
    assert not [path for path in (tmp_path / "streams").rglob("*") if path.is_file()]


def test_actions_are_clicked_or_typed_and_their_names_stay_text(visit, server):
    page = visit(server.url)
    choose(page, LABELS)
    expect(page.locator("#notice")).to_contain_text("it has no action “SIL”")
    page.get_by_role("button", name="mix").click()
    expect(page.locator("#now")).to_have_text("mix")
    page.get_by_label("Action", exact=True).press_sequentially("<IMG\n")
    expect(page.locator("#now")).to_have_text(HOSTILE)
    expect(page.locator("#observed .name")).to_have_text(["mix", HOSTILE])
    expect(page.locator("main img")).to_have_count(0)


def test_a_model_with_no_countdowns_still_shows_what_is_likely(visit, server, bundle):
    page, model = visit(server.url), load(bundle(preset="paper"))
    expect(page.get_by_role("status")).to_have_text("Live")
    pause(page)
    choose(page, PAPER)
    expect(page.locator("#alerts-hint")).to_contain_text("gives no alerts")
    pick(page, labels := ["take", "cut", "cut"])

    def check(shown):
        assert shown["now"] == 3
        assert_predicted(shown, model, 60, labels=labels, fps=1)

    comes_to(page, check)
    choose(page, FEATURES)
    page.get_by_role("button", name="Restart").click()
    expect(page.locator("#notice")).to_have_text("Open a file of features to begin.")


def test_a_feature_model_with_no_input_yet_is_ready(visit, server):
    page = visit(server.url)
    choose(page, FEATURES)
    expect(page.get_by_role("status")).to_have_text("Ready")


def test_the_menu_the_slider_and_the_footer_follow_a_publish_and_a_rollback(
    visit, server, bundle, tmp_path
):
    page, paper = visit(server.url, tolerating=OUTAGE), bundle(preset="paper")
    plays_on(page)
    old = publish(variant(paper, tmp_path, 1, max_horizon=30), server.models, "line").version
    choose(page, "line")
    page.get_by_role("button", name="mix").click()
    expect(page.get_by_label("Horizon")).to_have_attribute("max", "30")

    def shows(version, max_horizon):
        expect(page.locator("#about")).to_contain_text(version)
        expect(page.get_by_label("Horizon")).to_have_attribute("max", max_horizon)
        plays_on(page)

    shows(old, "30")
    shows(publish(paper, server.models, "line").version, "60")
    rollback(server.models, "line")
    shows(old, "30")


def test_a_jumble_of_actions_is_marked_unfamiliar_and_no_two_share_a_colour(visit, server):
    page = visit(server.url)
    expect(page.get_by_role("status")).to_have_text("Live")
    pause(page)
    expect(page.locator("#unfamiliar")).to_be_hidden()
    pick(page, [name for name in load("breakfast-tos").info.actions[:30] if name != "SIL"])
    eventually(lambda: page.locator("#legend li").count() >= 29)
    expect(page.locator("#unfamiliar")).to_be_visible()
    colours = page.locator("#legend li:not(.miss)").evaluate_all(
        "(items) => items.map((item) => getComputedStyle(item, '::before').backgroundColor)"
    )
    assert len(set(colours)) == len(colours)


@pytest.mark.parametrize("width", [320, 800])
def test_a_small_screen_keeps_the_timeline_and_errors_in_sight(visit, server, width):
    page = visit(server.url, tolerating=["status of 4"])
    page.set_viewport_size({"width": width, "height": 640})
    page.get_by_role("button", name="take_cup").click()
    expect(page.locator("#now")).to_have_text("take_cup")
    page.set_input_files("#file", {"name": "none.txt", "mimeType": "", "buffer": b""})
    expect(page.locator(".lane.main")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == width
