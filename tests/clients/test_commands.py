import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from foreact.cli.main import app
from foreact.cli.predictions import print_line, print_prediction
from foreact.clients import LivePrediction, replay
from foreact.core.errors import ForeactError
from foreact.core.input.steps import Pooler
from foreact.core.manifest import Manifest
from foreact.core.prediction import Guess
from foreact.core.question import Question
from foreact.runtime import load
from tests.clients.script import SCRIPTED
from tests.compare import assert_same

LABELS = ["take"] * 5 + ["cut"] * 6
FRAMES = np.random.default_rng(0).random((50, 8), np.float32)


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def lines(*arguments):
    return [json.loads(line) for line in run(*arguments, "--json").stdout.splitlines()]


@pytest.fixture
def labels_file(tmp_path):
    (tmp_path / "labels.txt").write_text("\n".join(LABELS))
    return tmp_path / "labels.txt"


@pytest.fixture
def features_file(tmp_path):
    np.save(tmp_path / "features.npy", FRAMES.T)
    return tmp_path / "features.npy"


def test_predict_answers_as_the_library_does(paths, models, labels_file, features_file):
    found = lines("predict", paths["labels"], labels_file, "--fps", 2, "--horizon", 9)
    assert_same(found, [models["labels"].anticipate(labels=LABELS, fps=2, horizon=9)])

    options = "--fps", 4, "--until", 5.5, "--horizon", 3, "--horizon", 9, "--exclude", "cut"
    asked = {"fps": 4, "horizon": [3, 9], "output": "at", "exclude": ["cut"]}
    found = lines("predict", paths["features"], features_file, *options)
    assert_same(found, [models["features"].anticipate(FRAMES[:22], **asked)])


def test_stream_prints_each_prediction_once_across_lost_connections(relay, models, features_file):
    model, relay.replies_to_lose = models["features"], 2
    options = "--url", relay.url, "--model", model.info.name, "--fps", 2.5, "--horizon", 9
    stops = np.ceil(np.arange(1, 21) * 2.5).astype(int)
    expected = [model.anticipate(FRAMES[:stop], fps=2.5, horizon=9) for stop in stops]

    assert_same(lines("stream", features_file, *options, "--speed", 0), expected)
    assert_same(lines("stream", features_file, *options, "--speed", 0, "--latest"), expected[-1:])


@pytest.mark.parametrize("output", ["timeline", "set", "at"])
def test_every_output_is_printed_for_people(server, paths, models, labels_file, output):
    options = labels_file, "--fps", 1, "--horizon", 9, "--output", output, "--top-k", 2
    expected = models["labels"].anticipate(labels=LABELS, fps=1, horizon=9, output=output, top_k=2)
    first = (expected.timeline or expected.set or expected.at[0].actions)[0]

    table = run("predict", paths["labels"], *options).stdout
    streamed = run("stream", *options, "--url", server.url, "--model", expected.model, "--speed", 0)

    assert len(streamed.stdout.splitlines()) == len(LABELS)
    for text in (table, streamed.stdout.splitlines()[-1]):
        assert "11" in text
        assert first.action in text
        assert f"{first.probability:.0%}" in text


def test_when_next_and_watches_are_asked_and_printed(server, trained, tmp_path):
    (tmp_path / "take.txt").write_text("\n".join(SCRIPTED))
    file, model = (tmp_path / "take.txt", "--fps", 1), load(trained)
    options = "--output", "when", "--output", "next", "--action", "serve", "--quantile", 0.5
    options += "--group", "work=cut, mix", "--watch", "stir=mix,serve", "--watch", "cut"
    options += "--lead", 5, "--lead", 3, "--alert-threshold", 0.3
    asked = {"output": ["when", "next"], "actions": ["serve"], "quantiles": [0.5]}
    asked["groups"] = {"work": ["cut", "mix"]}
    asked["watch"] = [
        {"name": "stir", "actions": ["mix", "serve"], "lead": 5, "threshold": 0.3},
        {"name": "cut", "actions": ["cut"], "lead": 3, "threshold": 0.3},
    ]
    stream = model.stream(fps=1, **asked)
    expected = [stream.send(labels=[label]) for label in SCRIPTED]
    alerts = [(it.observed, alert) for it in expected for alert in it.alerts]
    playing = "stream", *file, *options, "--url", server.url, "--model", "scripted", "--speed", 0

    assert_same(lines(*playing), expected)
    printed = [line for line in run(*playing, "--latest").stdout.splitlines() if "ALERT" in line]
    assert [line.split()[3:5] for line in printed] == [
        [it.name, it.state + ":" * (it.state == "raised")] for _, it in alerts
    ]
    until = next(int(time) for time, it in alerts if (it.name, it.state) == ("stir", "raised"))
    predicting = "predict", trained, *file, *options, "--until", until
    assert_same(lines(*predicting), [model.anticipate(labels=SCRIPTED[:until], fps=1, **asked)])
    text = run(*predicting).stdout
    assert all(part in text for part in ("ALERT stir raised", "It ends in", "50% by", "work"))


@pytest.mark.parametrize(("familiar", "marked"), [(0.001, True), (0.3, False), (None, False)])
def test_an_answer_to_unfamiliar_input_is_marked(capsys, familiar, marked):
    prediction = LivePrediction("m", "1", 3, Guess("cut", 1), familiar=familiar, taken=0)
    for show in (print_line, print_prediction):
        show(prediction, Question(horizon=5), json=False)
        assert ("UNFAMILIAR" in capsys.readouterr().out) == marked


def test_a_log_is_placed_by_its_clock_and_needs_no_rate(server, paths, models, tmp_path):
    model, kept = models["features"], np.r_[:11, 30:48]
    header = "time," + ",".join(f"x{column}" for column in range(8))
    rows = np.column_stack([kept / 4, FRAMES[kept]])
    np.savetxt(tmp_path / "log.csv", rows, delimiter=",", header=header, comments="")
    expected = model.stream(fps=4, horizon=9).send(FRAMES[kept], times=kept / 4)
    options = tmp_path / "log.csv", "--horizon", 9

    assert_same(lines("predict", paths["features"], *options), [expected])
    streamed = lines(
        "stream", *options, "--url", server.url, "--model", expected.model, "--speed", 0
    )
    assert len(streamed) == 12
    assert_same(streamed[-1], expected)


def test_names_stay_text_in_the_terminal(tmp_path, paths):
    names = ["<img src=x onerror=alert(1)>", "[bold]a[/bold]", "\x1b[2Jwipe", "d", "e", "<end>"]
    bundle = shutil.copytree(paths["labels"], tmp_path / "bundle")
    Manifest.seal(bundle, **dict(Manifest.read(bundle)) | {"actions": names})
    np.save(tmp_path / "scores.npy", FRAMES[:, :5])
    options = "--fps", 1, "--horizon", 9, "--output", "at", "--top-k", 6

    text = run("predict", bundle, tmp_path / "scores.npy", *options).stdout

    assert names[0] in text
    assert names[1] in text
    assert "\\x1b[2Jwipe" in text


@pytest.mark.parametrize(
    ("file", "options", "cause"),
    [
        ("labels.txt", [], "--fps"),
        ("labels.txt", ["--fps", 0], "fps"),
        ("labels.txt", ["--fps", 1, "--until", "nan"], "--until"),
        ("labels.txt", ["--fps", 1, "--horizon", 61], "max_horizon"),
        ("labels.txt", ["--fps", 1, "--watch", "cut,dance"], "dance"),
        ("labels.txt", ["--fps", 1, "--watch", "cut", "--lead", 1, "--lead", 2], "2 times for 1"),
        ("labels.txt", ["--fps", 1, "--lead", 5], "--lead"),
        ("missing.txt", ["--fps", 1], "missing.txt"),
        ("clip.mp4", [], "got video"),
    ],
)
def test_a_mistake_names_its_cause(paths, labels_file, file, options, cause):
    with pytest.raises((ForeactError, OSError), match=cause):
        run("predict", paths["labels"], labels_file.with_name(file), "--horizon", 9, *options)


class Watch:
    """A clock that moves only when it is told to."""

    now = 0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.mark.parametrize(
    ("skip", "expected"),
    [(False, [(0.5, 4), (1.7, 4), (1.7, 4), (2, 4)]), (True, [(0.5, 4), (1.7, 8), (2, 4)])],
)
def test_a_replay_keeps_time_and_catches_up_after_a_stall(monkeypatch, skip, expected):
    monkeypatch.setattr(replay, "time", watch := Watch())
    pooler, seen = Pooler(4, (4, 1), ("mean",), 0), []
    for rows in replay.replay([FRAMES[:13], FRAMES[13:18]], pooler, speed=2, skip=skip):
        seen.append((watch.now, sum(map(len, rows))))
        watch.sleep(1.2 if len(seen) == 1 else 0)
    assert_same(seen, expected)
