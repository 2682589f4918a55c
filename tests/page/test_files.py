"""A file gives the page the predictions, or the refusal, that it gives `foreact predict`."""

import json
import re

import numpy as np
from playwright.sync_api import expect

from foreact.core.manifest import Manifest
from foreact.core.store.publishing import publish
from tests.compare import assert_same
from tests.evaluation.conftest import foreact  # noqa: F401
from tests.page.screen import choose, comes_to, plays_on
from tests.server.talk import npy, variant

COLUMNS = list("abcdefgh")
FRAMES = np.random.default_rng(0).normal(size=(13, 8)).round(3)


def table(columns, rows, separator=","):
    return "\r\n".join(separator.join(map(str, row)) for row in [columns, *rows])


REVERSED = table(COLUMNS[::-1], FRAMES[:, ::-1], ";").replace(".", ",").encode("utf-8-sig")
CLOCKED = [[index / 2 + 3 * (index > 6), *row] for index, row in enumerate(FRAMES)]
PLAYABLE = {
    "columns.npy": (npy(FRAMES.T.copy()), 2),
    "reversed.csv": (REVERSED, 2),
    "clock with a hole.csv": (table(["time", *COLUMNS], CLOCKED).encode(), None),
}
FAULTY = {
    "square.npy": npy(np.eye(8)),
    "others.csv": table(list("abcdefgx"), FRAMES).encode(),
}


def give(page, name, content):
    page.set_input_files("#file", {"name": name, "mimeType": "", "buffer": content})


def state_the_rate(page, fps):
    page.get_by_label("Frames a second").fill(str(fps))
    page.keyboard.press("Enter")


def test_files_give_what_predict_gives(visit, server, bundle, foreact, tmp_path, monkeypatch):  # noqa: F811
    model = variant(bundle("anticipatr", input="features"), tmp_path, columns=COLUMNS)
    publish(model, server.models, "sensors")
    page, answers = visit(server.url, tolerating=["status of 4"]), []
    page.on("websocket", lambda socket: socket.on("framereceived", answers.append))
    choose(page, "sensors")
    page.get_by_label("Speed").select_option("20")
    expect(page.locator("#about")).to_contain_text(Manifest.read(model).version)
    monkeypatch.chdir(tmp_path)

    def predict(name, content, fps):
        (tmp_path / name).write_bytes(content)
        rate = ["--fps", fps] if fps else []
        return foreact("predict", model, name, "--horizon", 60, "--json", *rate)

    for name, (content, fps) in PLAYABLE.items():
        give(page, name, content)
        expected = predict(name, content, fps).json
        if fps:
            state_the_rate(page, fps)
        expect(page.locator("#source")).to_contain_text(f"Played {name}")

        def check(shown, expected=expected):
            assert shown["now"] == int(expected["observed"])
            assert shown["predicted"] == [span["action"] for span in expected["timeline"]]
            timelines = [it for it in map(json.loads, answers) if "timeline" in it]
            assert_same(timelines[-1]["timeline"], expected["timeline"])

        comes_to(page, check)

    # The true actions are unknown, so there is nothing to score the model by.
    expect(page.locator("#past-title")).to_have_text("Recognised")
    expect(page.locator("#hindsight")).not_to_contain_text("right")

    for name, content in FAULTY.items():
        give(page, name, content)
        refusal = predict(name, content, 2).err
        expect(page.locator("#problem:not([hidden]), #rate-dialog[open]")).to_be_visible()
        if page.locator("#rate-dialog").is_visible():
            state_the_rate(page, 2)
        expect(page.get_by_role("alert")).to_contain_text(f"Cannot play {name}: ")
        cause = page.get_by_role("alert").inner_text().removeprefix(f"Cannot play {name}: ")
        assert cause in re.sub(r"\s+", " ", refusal)


def test_a_dropped_file_of_labels_is_replayed_and_can_be_continued_by_hand(visit, server):
    page = visit(server.url, tolerating=["status of 4"])
    plays_on(page)
    page.get_by_label("Speed").select_option("20")
    dropped = page.evaluate_handle(
        """(text) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([text], "cup.txt"));
            return transfer;
        }""",
        "\r\n".join(["SIL"] * 2 + ["take_cup"] * 3),
    )
    page.dispatch_event("main", "drop", {"dataTransfer": dropped})
    state_the_rate(page, 2)
    expect(page.locator("#source")).to_contain_text("Played cup.txt")
    expect(page.locator("#observed .name")).to_have_text(["SIL", "take_cup"])
    page.get_by_label("Speed").select_option("1")
    page.get_by_role("button", name="pour_milk").click()
    expect(page.locator("#observed .name")).to_have_text(["SIL", "take_cup", "pour_milk"])
