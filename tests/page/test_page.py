import io
import re
from importlib import resources

import numpy as np
import pytest
from playwright.sync_api import expect

from foreact.runtime import EMBEDDED, load
from tests.page.conftest import HOSTILE
from tests.relay import relaying
from tests.servers import eventually, serving

EXAMPLE = (resources.files("foreact.server") / "page/example.txt").read_text().split()
FEATURES, LABELS = "anticipatr-online-features", "tos-online-labels"
FRAMES = np.random.default_rng(0).random((13, 8)).round(3)


def plays_on(page):
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.locator("#predicted li").first).to_be_visible()
    expect(page.locator("#clock")).not_to_have_text(page.locator("#clock").inner_text())


def pause(page):
    page.get_by_role("button", name="Pause").click()


def shows_what_is_predicted_in_process(page, model, horizon, frames=None, fps=1):
    """The page comes to show, for its clock's time, the answers that `model` gives."""
    for _ in range(300):
        clock, spans, onsets = page.evaluate(
            """() => ["#clock", "#predicted .name", "#upcoming .name, #upcoming .chance"].map(
                (css) => [...document.querySelectorAll(css)].map((it) => it.textContent))"""
        )
        minutes, seconds = map(int, clock[0].split(":"))
        seen = {"labels": EXAMPLE[: minutes * 60 + seconds]} if frames is None else frames
        asked = {**seen, "fps": fps, "horizon": horizon}
        likely = model.anticipate(**asked, output="set", top_k=5).set
        expected = (
            [span.action for span in model.anticipate(**asked).timeline],
            [text for it in likely for text in (it.action, f"{it.probability:.0%}")],
        )
        if (spans, onsets) == expected:
            return
        page.wait_for_timeout(100)
    assert (spans, onsets) == expected


def open_file(page, name, content):
    page.set_input_files("#file", {"name": name, "mimeType": "", "buffer": content})


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_it_opens_playing_and_the_slider_and_the_model_change_the_prediction(visit, server):
    page, (first, second) = visit(server.url), map(load, EMBEDDED)
    plays_on(page)
    expect(page.locator("#hindsight")).to_contain_text(re.compile(r"10\ss before: \d+% right"))
    pause(page)
    shows_what_is_predicted_in_process(page, first, 60)

    page.get_by_label("Horizon").fill("199")
    page.get_by_label("Horizon").press("ArrowRight")
    shows_what_is_predicted_in_process(page, first, 200)

    clock = page.locator("#clock").inner_text()
    page.get_by_label("Model").select_option(second.info.name)
    expect(page.locator("#about")).to_contain_text(second.info.version)
    shows_what_is_predicted_in_process(page, second, 200)
    expect(page.locator("#clock")).to_have_text(clock)


def test_it_asks_for_the_key_and_carries_on_when_the_server_restarts(visit):
    path, env = EMBEDDED["breakfast-tos"], {"FOREACT_API_KEY": "a-key-for-the-page"}
    with serving(path, env=env) as server:
        # The browser itself logs these, whatever the page does about them.
        page = visit(server.url, tolerating=["status of 401", "WebSocket connection to"])
        for key, hint in (("wrong", "FOREACT_API_KEY"), (server.key, "refused")):
            expect(page.locator("#key-hint")).to_contain_text(hint)
            page.get_by_label("Key", exact=True).fill(key)
            page.keyboard.press("Enter")
        plays_on(page)
    expect(page.get_by_role("status")).to_have_text("Reconnecting")
    with serving(path, env=env, port=server.port):
        plays_on(page)
        pause(page)
        shows_what_is_predicted_in_process(page, load(path), 60)
    assert server.key not in page.url


def test_nothing_that_it_plays_is_recorded(visit, tmp_path):
    with (
        serving(EMBEDDED["breakfast-tos"], options=["--record", tmp_path]) as server,
        relaying(server) as relay,
    ):
        page = visit(relay.url)
        plays_on(page)
        relay.cut()
        eventually(lambda: len(server.logs("stream_started")) > 1)
        plays_on(page)
        page.close()
    assert not list((tmp_path / "streams").iterdir())


def test_actions_are_clicked_or_typed_and_their_names_stay_text(visit, server):
    page = visit(server.url)
    page.get_by_label("Model").select_option(LABELS)
    page.get_by_label("Speed").select_option("20")
    page.get_by_role("button", name="mix").click()
    expect(page.locator("#now")).to_have_text("mix")
    page.get_by_label("Action", exact=True).press_sequentially("<IMG\n")
    expect(page.locator("#now")).to_have_text(HOSTILE)
    expect(page.locator("#observed .name").last).to_have_text(HOSTILE)
    expect(page.locator("main img")).to_have_count(0)


def test_files_as_people_save_them_are_replayed(visit, server, bundle):
    page, model = visit(server.url), load(bundle("anticipatr", input="features"))
    page.get_by_label("Model").select_option(FEATURES)
    page.get_by_label("Speed").select_option("20")
    expect(page.locator("#source")).to_contain_text("8 numbers a frame")
    rows = [";".join(map(str, row)).replace(".", ",") for row in FRAMES]
    files = {
        "rows.npy": npy(FRAMES.astype(np.float32)),
        "columns.npy": npy(FRAMES.T),
        "copied.npy": npy(FRAMES.T.copy()),
        "spreadsheet.csv": "\r\n".join(["a;b;c;d;e;f;g;h", *rows, ""]).encode("utf-8-sig"),
        "plain.txt": "\n".join(" ".join(map(str, row)) for row in FRAMES).encode(),
    }
    for name, content in files.items():
        open_file(page, name, content)
        page.get_by_label("Frames a second").fill("2.5")
        page.keyboard.press("Enter")
        expect(page.locator("#source")).to_contain_text(f"Played {name}")
        shows_what_is_predicted_in_process(page, model, 60, {"features": FRAMES}, 2.5)

    faulty = {
        "wide.npy": (npy(np.ones((3, 9))), r"8 numbers, got the shape \[3, 9\]"),
        "square.npy": (npy(np.eye(8)), "could be"),
        "cut.npy": (npy(FRAMES)[:-9], "a whole .npy"),
        "empty.txt": (b"\n", "empty"),
        "names.txt": (b"take\ncut\n", "got action names"),
        "holes.csv": (b"1,2,3,4,5,6,7,8\n1,2,,4,5,6,7,8", "row 2"),
    }
    for name, (content, cause) in faulty.items():
        open_file(page, name, content)
        expect(page.get_by_role("alert")).to_have_text(re.compile(f"{name}: .*{cause}"))


def test_a_dropped_file_of_labels_is_replayed(visit, server):
    page = visit(server.url)
    plays_on(page)
    page.get_by_label("Speed").select_option("20")
    dropped = page.evaluate_handle(
        """() => {
            const transfer = new DataTransfer();
            transfer.items.add(new File(["SIL\\r\\ntake_cup\\r\\ntake_cup"], "cup.txt"));
            return transfer;
        }"""
    )
    page.dispatch_event("main", "drop", {"dataTransfer": dropped})
    page.get_by_label("Frames a second").fill("1")
    page.keyboard.press("Enter")
    expect(page.locator("#source")).to_contain_text("Played cup.txt")
    expect(page.locator("#observed .name")).to_have_text(["SIL", "take_cup"])


@pytest.mark.parametrize("width", [320, 390, 800])
def test_nothing_sticks_out_of_a_small_screen(visit, server, width):
    page = visit(server.url)
    page.set_viewport_size({"width": width, "height": 700})
    plays_on(page)
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_earlier_predictions_are_judged_by_what_then_happened(visit, server):
    judged = visit(server.url).evaluate(
        """async () => {
            const history = new (await import("/static/history.js")).History(100);
            const timeline = [{ action: "a", end: 1 }, { action: "b", end: 2 }];
            [..."aaabba"].forEach((action, start) => {
                history.add({ start, end: start + 1, action, timeline });
            });
            return history.hindsight(2);
        }"""
    )
    assert judged == {
        "foreseen": [{"start": 2, "end": 8, "action": "b"}],
        "misses": [{"start": 2, "end": 3, "action": None}, {"start": 5, "end": 6, "action": None}],
        "right": 0.5,
    }
