import math
import shutil
from dataclasses import replace

import filelock
import numpy as np
import pytest

from foreact import export
from foreact.clients import Client
from foreact.core.identity import seen
from foreact.core.manifest import Manifest
from foreact.core.readers import read_dataset
from foreact.core.store import models_folder
from foreact.core.store.publishing import publish
from foreact.runtime import load
from foreact.training.retrain import run as retraining
from foreact.training.retrain.journal import Journal
from foreact.training.retrain.run import LOCK
from tests import synthetic, tiny
from tests.evaluation.known import echo
from tests.server.talk import variant
from tests.servers import eventually, serving

NAME = "kitchen"


@pytest.fixture
def models(trained, tmp_path):
    publish(trained, tmp_path / "models", NAME)
    return tmp_path / "models"


@pytest.fixture
def old(tmp_path):
    return synthetic.write_mstcn(synthetic.scripted(), tmp_path / "old")


@pytest.fixture
def retrain(foreact, tmp_path):
    options = "--models", tmp_path / "models", "--name", NAME, "--fps", synthetic.FPS
    return lambda *arguments: foreact("retrain", *arguments, *options)


def version(models):
    return models_folder.read_pointer(models, NAME).version


def perform(client, recording):
    """Stream a performance that ends in a new action, and then say what really happened."""
    segments = [
        {"action": synthetic.ACTIONS[action], "start": first / 2, "end": stop / 2}
        for first, stop, action in recording.segments.tolist()
    ]
    segments.append({"action": "wash", "start": recording.duration, "end": recording.duration + 6})
    with client.stream(fps=2, stream=recording.name, horizon=5) as stream:
        stream.send(
            labels=[synthetic.ACTIONS[label] for label in recording.labels] + ["serve"] * 12
        )
        stream.truth(segments)
        stream.reset()


def test_the_whole_loop_from_serving_to_rolling_back(foreact, retrain, models, old, tmp_path):
    first, recorded = version(models), tmp_path / "recorded"
    with serving(models, options=["--record", recorded]) as server, Client(server.url) as client:

        def answer():
            return client.anticipate(labels=["serve"] * 6, fps=1, horizon=4, output="at", top_k=9)

        def ended():
            written = (recorded / "streams").is_dir() and read_dataset(recorded, split="all").train
            return sum(recording.ended for recording in written or ())

        for recording in synthetic.scripted(8, seed=1).train:
            perform(client, recording)
        eventually(lambda: ended() == 8)

        ran = retrain(
            old, recorded, "--json", "--context", 5, "--max-steps", 120, "--tolerance", 0.2
        )
        outcome = ran.json
        assert (ran.status, outcome["published"], outcome["previous"]) == (0, True, first)
        assert outcome["new_actions"] == ["wash"]
        assert outcome["new"]["candidate"] > outcome["new"]["current"]
        assert "--context is ignored" in ran.err
        before, now = (Manifest.read(models / NAME / each) for each in (first, version(models)))
        assert now.actions == (*before.actions[:-1], "wash", "<end>")
        assert (now.input, now.step, now.context) == (before.input, before.step, before.context)
        held = {name for name, side in Journal.read(models / NAME).held_out.items() if side}
        everything = [
            each
            for path in (old, recorded)
            for each in read_dataset(path, fps=2, split="all").train
        ]
        learned = {each.name for each in seen(everything, now.training)}
        assert not learned & held
        assert {name[:5] for name in learned} == {"take0", "take1"}
        forgetful = retrain(recorded, "--json", "--force").json
        assert (forgetful["outcome"], forgetful["candidate"]) == ("refused", None)
        assert forgetful["reason"].startswith("20 recordings of the current version's data")

        eventually(lambda: answer().version == outcome["candidate"])
        assert "wash" in [guess.action for guess in answer().at[0].actions]
        assert retrain(old, recorded, "--json").json["outcome"] == "nothing-new"

        assert foreact("rollback", "--models", models, "--name", NAME).status == 0
        eventually(lambda: answer().version == first)
        again = retrain(old, recorded)
        assert (again.status, version(models)) == (0, first)
        assert f"this data was tried: {outcome['candidate']}" in again.out


def shuffled(folder):
    random, dataset = np.random.default_rng(0), synthetic.scripted(40, seed=2)
    made = [replace(each, labels=random.permutation(5)[each.labels]) for each in dataset.train]
    return synthetic.write_mstcn(replace(dataset, train=tuple(made)), folder)


def test_a_candidate_trained_on_shuffled_labels_is_refused(
    retrain, models, old, tmp_path, monkeypatch
):
    # Exporting takes longer than all the rest.
    monkeypatch.setattr(export, "export", lambda run, out, name: run.rename(out))
    monkeypatch.setattr(
        retraining,
        "load",
        lambda path, **_: tiny.eager(path) if path.name == "bundle" else load(path),
    )
    first, data = version(models), shuffled(tmp_path / "data")
    ran = retrain(old, data, "--json", "--max-steps", 80)
    outcome = ran.json
    assert (ran.status, outcome["published"], version(models)) == (3, False, first)
    # It fits the shuffled recordings better, which must not make up for the old ones.
    assert outcome["new"]["candidate"] > outcome["new"]["current"]
    assert "lower on the old held-out recordings" in outcome["reason"]
    assert [path.name for path in (models / NAME).iterdir() if path.is_dir()] == [first]
    assert "was refused" in retrain(old, data).out


def test_leaving_the_old_data_out_is_no_way_round_the_gate(retrain, models, tmp_path):
    ran = retrain(shuffled(tmp_path / "bad"), "--json")
    assert (ran.status, ran.json["published"], ran.json["candidate"]) == (3, False, None)
    assert "give the old data too" in ran.json["reason"]


@pytest.fixture
def instead_of_training(trained, monkeypatch):
    """Makes the candidate a copy of `trained`, and lists what training was asked for."""
    asked = []

    def train(dataset, config, run, *, warm_start, **_):
        asked.append((config, warm_start))

    def copy(run, out, name):
        variant(trained, out.parent, len(asked)).rename(out)

    monkeypatch.setattr("foreact.training.train.train", train)
    monkeypatch.setattr(export, "export", copy)
    return asked


def test_with_no_current_version_it_trains_the_first(retrain, old, tmp_path, instead_of_training):
    ran = retrain(old, "--max-steps", 5, "--step", 2)
    assert f"Published {NAME} {version(tmp_path / 'models')}" in ran.out
    ((config, warm_start),) = instead_of_training
    assert (ran.status, config.max_steps, config.step, warm_start) == (0, 5, 2, None)


def test_data_from_before_the_last_retraining_may_not_be_left_out(
    retrain, models, old, tmp_path, instead_of_training
):
    new, newer = (
        synthetic.write_mstcn(synthetic.scripted(8, seed=seed), tmp_path / f"batch{seed}")
        for seed in (1, 2)
    )
    assert retrain(old, new, "--json").json["outcome"] == "published"
    assert retrain(new, newer, "--json").json["outcome"] == "refused"


def test_a_second_small_loss_in_a_row_is_refused(
    retrain, tmp_path, monkeypatch, instead_of_training
):
    def a_little_worse_each_time(path, **_):
        manifest = Manifest.read(path)
        loss = 0.03 * int(manifest.training.credit.removeprefix("variant "))
        sides = {"trained_on": datasets[0].train, "held_out": datasets[0].test}
        model = echo(synthetic.ACTIONS, sure=0.9 * math.exp(-loss), **sides)
        model.manifest = model.manifest.model_copy(update={"version": manifest.version})
        model.info = model.info.model_copy(update={"version": manifest.version})
        return model

    datasets = instead_of_training
    monkeypatch.setattr("foreact.training.train.train", lambda it, *_, **__: datasets.append(it))
    monkeypatch.setattr(retraining, "load", a_little_worse_each_time)
    data = synthetic.write_mstcn(synthetic.scripted(script=[("cut", 8)]), tmp_path / "data")
    outcomes = [retrain(data, "--force", "--json").json for _ in range(3)]
    assert [each["outcome"] for each in outcomes] == ["published", "published", "refused"]


def test_settings_and_credit_are_inherited(retrain, trained, old, tmp_path, instead_of_training):
    training = Manifest.read(trained).training.model_dump()
    training["config"] |= {"max_steps": 7, "credit": "by Ana"}
    (longer := tmp_path / "longer.toml").write_text("max_steps = 9\n")
    for options in ([], ["--config", longer]):
        shutil.rmtree(tmp_path / "models", ignore_errors=True)
        publish(
            variant(trained, tmp_path, len(options), training=training), tmp_path / "models", NAME
        )
        assert retrain(old, "--force", *options).status == 0
    asked = [(config.max_steps, config.credit) for config, _ in instead_of_training]
    assert asked == [(7, "by Ana"), (9, "by Ana")]


def test_a_second_run_steps_aside(retrain, models, old):
    with filelock.FileLock(models / NAME / LOCK):
        ran = retrain(old, "--json", "--force")
    assert (ran.status, ran.json["outcome"], ran.json["published"]) == (4, "busy", False)


def test_a_version_published_meanwhile_is_not_replaced(
    retrain, models, old, trained, monkeypatch, instead_of_training
):
    by_hand = variant(trained, old.parent, 9)
    monkeypatch.setattr(
        "foreact.training.train.train", lambda *_, **__: publish(by_hand, models, NAME)
    )
    ran = retrain(old, "--json", "--force")
    assert (ran.status, ran.json["published"]) == (4, False)
    assert version(models) == Manifest.read(by_hand).version


def test_a_failure_has_a_status_of_its_own_and_changes_nothing(retrain, models, tmp_path):
    first, ran = version(models), retrain(tmp_path / "nowhere", "--json")
    assert (ran.status, ran.out, version(models)) == (1, "", first)
