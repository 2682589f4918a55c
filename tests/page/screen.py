"""Reading and driving the live page, as its user does."""

import itertools
import time
from importlib import resources

from playwright.sync_api import expect

EXAMPLE = (resources.files("foreact.server") / "page/example.txt").read_text().split()
HOSTILE = "<img src=x onerror=alert(1)>"
LABELS, FEATURES, PAPER = "tos-online-labels", "anticipatr-online-features", "tos-paper-labels"
# The browser itself logs these, whatever the page does about them.
OUTAGE = ("WebSocket connection to", "net::ERR_")

_READ = """() => {
    const all = (css) => [...document.querySelectorAll(css)];
    const name = (node) => node.firstChild.textContent;
    const [minutes, seconds] = document.querySelector("#clock").textContent.split(":");
    return {
        now: minutes * 60 + Number(seconds),
        past: all("#observed li").map((it) => [name(it), parseInt(it.lastChild.textContent)]),
        predicted: all("#predicted .name").map(name),
        scores: all("#hindsight b").map((it) => it.textContent),
        next: [name(all("#next")[0]), all("#next-when")[0].textContent],
        rows: all("#upcoming li").map((it) => ({
            action: name(it.firstChild),
            ...Object.fromEntries([...it.children].map((it) => [it.className, it.textContent])),
        })),
    };
}"""


def comes_to(page, check):
    """What is on the page, once `check` of it raises no more."""
    deadline = time.monotonic() + 60
    while True:
        try:
            check(shown := page.evaluate(_READ))
            return shown
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            page.wait_for_timeout(50)


def plays_on(page):
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.locator("#predicted li").first).to_be_visible()
    expect(page.locator("#clock")).not_to_have_text(page.locator("#clock").inner_text())


def pause(page):
    page.get_by_role("button", name="Pause").click()


def choose(page, model):
    page.get_by_label("Model").select_option(model)


def pick(page, actions):
    """Quicker than any step, so that each action lasts exactly one."""
    page.evaluate(
        """(actions) => {
            const buttons = [...document.querySelectorAll("#actions button")];
            for (const action of actions) buttons.find((it) => it.value === action).click();
        }""",
        actions,
    )


def runs(labels):
    return [[action, len(list(run))] for action, run in itertools.groupby(labels)]


def assert_predicted(shown, model, horizon, **seen):
    """The timeline and the list are those of `model`, and the headline is the list's first row."""
    timeline = model.anticipate(**seen, horizon=horizon).timeline
    assert shown["predicted"] == [span.action for span in timeline]
    first = shown["rows"][0]
    assert shown["next"][0] == first["action"]
    assert first["range"] in shown["next"][1]
    assert shown["next"][1].startswith(first["wait"])
    if "when" not in model.info.outputs:
        likely = model.anticipate(**seen, horizon=horizon, output="set", top_k=5).set
        expected = [(it.action, f"{it.probability:.0%}") for it in likely]
        assert [(row["action"], row["chance"]) for row in shown["rows"]] == expected
        return
    actions = [row["action"] for row in shown["rows"]]
    answer = model.anticipate(**seen, output=["when", "next"], actions=actions)
    assert first["action"] == answer.next.actions[0].action
    countdowns = {countdown.action: countdown for countdown in answer.when}
    for row in shown["rows"]:
        countdown = countdowns[row["action"]]
        low, typical, high = (
            it and f"{round(it, 1 if it < 1 else 0):g}" for it in countdown.seconds
        )
        assert row["chance"] == f"{countdown.probability:.0%}"
        assert row["wait"] == (f"in {typical}\xa0s" if typical else "maybe" if low else "unlikely")
        assert not high or row["range"] == f"{low} to {high}\xa0s"


def scores_of(model, labels):
    """The share of steps that `model` named rightly, 10 and 30 steps before."""
    stream = model.stream(fps=1, horizon=[10, 30], output="at", top_k=1)
    said = [[it.actions[0].action for it in stream.send(labels=[label]).at] for label in labels]
    judged = [
        [guess[column] == truth for guess, truth in zip(said, labels[ahead:], strict=False)]
        for column, ahead in enumerate((10, 30))
    ]
    return [f"{int(100 * (sum(right) / len(right)) + 0.5)}% right" for right in judged if right]
