"""Models that take more than one label, or more than the mean of their frames."""

import numpy as np
import pytest
from playwright.sync_api import expect

from foreact.core.store.publishing import publish
from foreact.runtime import load
from tests.compare import assert_same
from tests.page.screen import assert_predicted, choose, comes_to, pause, pick
from tests.page.test_browser_client import OPEN, SEND
from tests.page.test_files import give, state_the_rate
from tests.reshaped import reshaped
from tests.server.talk import npy


@pytest.fixture
def served(pytestconfig, server, visit):
    """A paused page on which this tiny model is chosen, and that model."""

    def served(name):
        publish(path := reshaped(pytestconfig, name), server.models, name)
        page = visit(server.url, tolerating=["status of 4"])
        expect(page.get_by_role("status")).to_have_text("Live")
        pause(page)
        choose(page, name)
        return page, load(path)

    return served


def shows(page, model, seconds, **seen):
    def check(shown):
        assert shown["now"] == seconds
        assert_predicted(shown, model, 60, **seen)

    return comes_to(page, check)


def test_an_action_of_another_track_is_switched_on_and_off_beside_the_main_one(served):
    page, model = served("tracks")
    pick(page, ["take", "knife", "cut", "knife"])
    labels = ["take", ["take", "knife"], ["cut", "knife"], "cut"]
    assert shows(page, model, 4, labels=labels, fps=1)["past"] == [["take", 2], ["cut", 2]]


def test_steps_that_hold_more_than_the_mean_are_right_or_refused(served):
    page, model = served("spread")
    frames = np.random.default_rng(0).normal(size=(14, 8)).astype(np.float32)
    give(page, "take.npy", npy(frames))
    state_the_rate(page, 4)
    shows(page, model, 3, features=frames, fps=4)

    page.evaluate(OPEN, {"model": "spread", "fps": 4, "horizon": 9})
    assert_same(page.evaluate(SEND, frames.tolist()), model.anticipate(frames, fps=4, horizon=9))
    page.evaluate(OPEN, {"model": "spread", "fps": 1, "horizon": 9})
    with pytest.raises(Exception, match="fps"):
        page.evaluate(SEND, frames.tolist())
