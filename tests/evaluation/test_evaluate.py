import re

import pytest

from foreact import evaluate, read_dataset
from tests import synthetic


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


def test_a_trained_model_knows_what_comes_next_better_than_the_baselines(foreact, trained, data):
    command = "evaluate", trained, data, "--fps", 2, "--protocol"
    timing = foreact(*command, "timing", "--json").json
    assert (timing["dataset"], timing["split"]) == (data.name, "1")
    # "take" comes twice in the script, which the baselines cannot tell apart.
    assert timing["next"]["model"] > timing["next"]["baseline"] + 0.05
    assert f"{timing['end']['model']:.1f}" in foreact(*command, "timing").out
    alerts = foreact(*command, "alerts", "--lead", 4, "--json").json
    assert alerts["all"]["model"]["f1"] > alerts["all"]["timer"]["f1"] > 0.5
    assert re.search(
        r"by threshold.*by action.*serve", foreact(*command, "alerts", "--lead", 4).out, re.S
    )


def test_dense_results_read_back_as_someone_elses_score_the_same(foreact, trained, data, tmp_path):
    dense = data, "--fps", 2, "--protocol", "dense", "--json"
    own = foreact("evaluate", trained, *dense, "--results", tmp_path).json
    theirs = foreact("evaluate", tmp_path, *dense).json
    assert (theirs["cells"], theirs["observation"]) == (own["cells"], "unknown input")
    assert "holds dense results" in foreact("evaluate", tmp_path, data, "--fps", 2).err

    file = next(tmp_path.glob("obs0.3-pred0.5/*"))
    file.write_text(file.read_text().rpartition(" ")[0])
    assert f"{file}: expected" in foreact("evaluate", tmp_path, *dense).err
    file.unlink()
    assert "found none" in foreact("evaluate", tmp_path, *dense).err


def test_the_data_that_a_model_was_trained_on_needs_no_rate(foreact, trained, data):
    command = "evaluate", trained, data, "--split", 1, "--protocol", "online", "--json"
    assert foreact(*command).json == foreact(*command, "--fps", 2).json


def test_a_label_model_observes_labels_though_there_are_features(foreact, bundle, tmp_path):
    data = synthetic.write_mstcn(synthetic.scripted(2, features=True), tmp_path)
    for kind, observation in (("labels", "true labels"), ("features", "features")):
        ran = foreact("evaluate", bundle(input=kind), data, "--fps", 2, "--json")
        assert ran.json["observation"] == observation
    assert evaluate(bundle(), read_dataset(data, fps=2)).observation == "true labels"
    scores = "--features", data / "features"
    assert "expected frames of 5" in foreact("evaluate", bundle(), data, "--fps", 2, *scores).err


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
        (["--protocol", "alerts"], "needs --lead"),
        (["--protocol", "alerts", "--lead", "61"], "max_horizon"),
        (["--protocol", "alerts", "--lead", "4", "--together"], "give --action"),
        (["--protocol", "timing", "--action", "kut"], "'kut'"),
        (["--lead", "4"], "--lead is for --protocol alerts"),
        (["--recognised", "x"], "--recognised is for --protocol dense"),
        (["--protocol", "dense", "--recognised", "nowhere"], "obs0.2"),
    ],
)
def test_a_mistake_ends_in_a_message_that_names_it(foreact, trained, data, options, cause):
    ran = foreact("evaluate", trained, data, "--fps", 2, *options)
    assert (ran.status, ran.out) == (1, "")
    assert cause in ran.err
