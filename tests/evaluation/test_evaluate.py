import re
import shutil
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from foreact.core.manifest import Manifest
from tests import synthetic

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return synthetic.write_mstcn(synthetic.scripted(), tmp_path_factory.mktemp("data"))


def test_a_trained_model_beats_repeat_and_the_table_shows_the_json(foreact, trained, data):
    command = "evaluate", trained, data, "--fps", 2, "--horizon", 10, "--horizon", 20
    scores, table = foreact(*command, "--json").json, foreact(*command).out
    assert (scores["observation"], scores["recordings"], scores["seen"]) == ("true labels", 4, 0)
    assert scores["top1"] > scores["repeat"] + 0.4
    assert scores["horizons"][0]["warnings"]["usual_successor"]["f1"] > 0.3
    assert re.search(rf"top-1 .* {100 * scores['top1']:.1f}\s*\n", table)
    assert re.search(rf"repeat .* {100 * scores['repeat']:.1f}\s*\n", table)


@pytest.mark.parametrize("protocol", ["sparse", "dense", "dense-remainder", "next-action"])
def test_every_protocol_prints_repeat_beside_the_model(foreact, trained, data, protocol):
    ran = foreact("evaluate", trained, data, "--fps", 2, "--protocol", protocol)
    assert ran.status == 0
    assert f": {protocol}, from true labels" in ran.out
    assert "repeat" in ran.out


def test_the_data_that_a_model_was_trained_on_needs_no_rate(foreact, trained, data):
    command = "evaluate", trained, data, "--split", 1, "--protocol", "online", "--json"
    assert foreact(*command).json == foreact(*command, "--fps", 2).json


def test_a_label_model_observes_labels_though_there_are_features(foreact, bundle, tmp_path):
    data = synthetic.write_mstcn(synthetic.scripted(2, features=True), tmp_path)
    for kind, observation in (("labels", "true labels"), ("features", "features")):
        ran = foreact("evaluate", bundle(input=kind), data, "--fps", 2, "--json")
        assert ran.json["observation"] == observation


def test_training_recordings_are_scored_only_on_request(foreact, trained, data):
    command = "evaluate", trained, data, "--fps", 2, "--split", "all", "--json"
    refused = foreact(*command)
    assert (refused.status, refused.out) == (1, "")
    assert "trained or validated on 16 of these 20" in refused.err
    scores = foreact(*command, "--allow-seen").json
    assert scores["seen"] == 16
    assert scores["horizons"][0]["warnings"]["usual_successor"] is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--horizon", "0"], "greater than 0"),
        (["--horizon", "nan"], "finite"),
        (["--horizon", "61"], "max_horizon of 60 s"),
        (["--protocol", "dense", "--horizon", "5"], "--horizon is for --protocol online"),
        (["--recognised", "x"], "--recognised is for --protocol dense"),
        (["--protocol", "dense", "--recognised", "nowhere"], "obs0.2"),
    ],
)
def test_a_mistake_ends_in_a_message_that_names_it(foreact, trained, data, options, cause):
    ran = foreact("evaluate", trained, data, "--fps", 2, *options)
    assert (ran.status, ran.out) == (1, "")
    assert cause in ran.err


def test_scoring_needs_no_torch():
    check = "import sys, foreact.training.evaluation.protocols; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, text):
        self.text += text


def test_the_report_is_whole_in_one_file_and_names_stay_text(foreact, trained, tmp_path):
    manifest, renamed = Manifest.read(trained), {"cut": HOSTILE}
    actions = tuple(renamed.get(action, action) for action in manifest.actions)
    bundle = shutil.copytree(trained, tmp_path / "bundle")
    Manifest.seal(bundle, **manifest.model_dump() | {"actions": actions})
    dataset = synthetic.scripted()
    dataset = replace(dataset, actions=(*actions[:-1], "\x1b[2J<b>"))
    data = synthetic.write_mstcn(dataset, tmp_path / "data")

    ran = foreact(
        "evaluate", bundle, data, "--fps", 2, "--protocol", "dense", "--report", tmp_path / "r.html"
    )
    assert ran.status == 0
    assert "[2J<b>" in ran.err
    assert "\x1b" not in ran.err
    page = Page((tmp_path / "r.html").read_text())
    assert HOSTILE in page.text
    assert not page.tags & {"img", "script", "link"}
    assert not page.attributes & {"src", "href", "onerror"}
    for part in ("Top-1 accuracy", "Mean over classes", "Best:", "Median:", "Worst:", "width 3"):
        assert part in page.text


def test_a_report_needs_no_attention_and_only_one_recording(foreact, bundle, tmp_path):
    data = synthetic.write_mstcn(synthetic.scripted(2, tests=1), tmp_path / "data")
    foreact("evaluate", bundle("anticipatr"), data, "--fps", 2, "--report", tmp_path / "r.html")
    text = Page((tmp_path / "r.html").read_text()).text
    assert "Best:" in text
    assert "Worst:" not in text
    assert "Attention" not in text
