import shutil
from dataclasses import replace

import filelock
import numpy as np
import pytest

from foreact import export
from foreact.clients import Client
from foreact.core.errors import BundleError
from foreact.core.manifest import Manifest
from foreact.core.readers import read_dataset
from foreact.core.store import models_folder
from foreact.training.retrain.journal import Journal
from foreact.training.retrain.run import LOCK
from tests import synthetic
from tests.servers import eventually, serving

NAME = "kitchen"


@pytest.fixture
def models(trained, tmp_path):
    models_folder.publish(trained, tmp_path / "models", NAME)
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
        learned = {*now.training.trained_on, *now.training.validated_on}
        assert not learned & {each.fingerprint for each in everything if each.name in held}
        assert {each.name[:5] for each in everything if each.fingerprint in learned} == {
            "take0",
            "take1",
        }

        eventually(lambda: answer().version == outcome["candidate"])
        assert "wash" in [guess.action for guess in answer().at[0].actions]
        assert retrain(old, recorded, "--json").json["outcome"] == "nothing-new"

        assert foreact("rollback", "--models", models, "--name", NAME).status == 0
        eventually(lambda: answer().version == first)
        again = retrain(old, recorded)
        assert (again.status, version(models)) == (0, first)
        assert f"this data was tried: {outcome['candidate']}" in again.out


def shuffled(folder, beside=()):
    random, dataset = np.random.default_rng(0), synthetic.scripted(40, seed=2)
    made = [replace(each, labels=random.permutation(5)[each.labels]) for each in dataset.train]
    return synthetic.write_mstcn(replace(dataset, train=(*beside, *made)), folder)


def test_a_candidate_trained_on_shuffled_labels_is_refused(retrain, models, tmp_path):
    first, data = version(models), shuffled(tmp_path / "data", beside=synthetic.scripted().train)
    ran = retrain(data, "--json", "--max-steps", 80)
    outcome = ran.json
    assert (ran.status, outcome["published"], version(models)) == (3, False, first)
    # It fits the shuffled recordings better, which must not make up for the old ones.
    assert outcome["new"]["candidate"] > outcome["new"]["current"]
    assert "lower on the old held-out recordings" in outcome["reason"]
    assert [path.name for path in (models / NAME).iterdir() if path.is_dir()] == [first]
    assert "was refused" in retrain(data).out


def test_leaving_the_old_data_out_is_no_way_round_the_gate(retrain, models, tmp_path):
    ran = retrain(shuffled(tmp_path / "bad"), "--json")
    assert (ran.status, ran.json["published"], ran.json["candidate"]) == (3, False, None)
    assert "give the old data too" in ran.json["reason"]


def test_with_no_current_version_it_trains_the_first(retrain, old, tmp_path):
    (tiny := tmp_path / "tiny.toml").write_text("[network]\nhidden = 8\nkernels = [1]\n")
    ran = retrain(old, "--config", tiny, "--max-steps", 5, "--step", 2)
    assert ran.status == 0
    assert f"Published {NAME} {version(tmp_path / 'models')}" in ran.out
    assert Manifest.read(models_folder.current(tmp_path / "models", NAME)).step == 2
    assert retrain(old, "--json").json["outcome"] == "nothing-new"


def test_a_family_with_a_first_stage_can_be_retrained_again(
    retrain, bundle, old, tmp_path, monkeypatch
):
    def stop(dataset, config, run, *, warm_start, **_):
        raise BundleError(f"from {warm_start.name} for {config.max_steps} steps, {config.credit}")

    retrained = shutil.copytree(bundle("anticipatr"), tmp_path / "retrained")
    fields = Manifest.read(retrained).model_dump()
    fields["training"]["config"] |= {"first_stage": 0, "max_steps": 7, "credit": "by Ana"}
    sealed = Manifest.seal(retrained, **fields)
    models_folder.publish(retrained, tmp_path / "models", NAME)
    monkeypatch.setattr("foreact.training.train.train", stop)
    assert f"from {sealed.version} for 7 steps" in retrain(old, "--new-only").err
    (longer := tmp_path / "longer.toml").write_text("max_steps = 9\n")
    assert "for 9 steps, by Ana" in retrain(old, "--new-only", "--config", longer).err


def test_a_second_run_steps_aside(retrain, models, old):
    with filelock.FileLock(models / NAME / LOCK):
        ran = retrain(old, "--json", "--force")
    assert (ran.status, ran.json["outcome"], ran.json["published"]) == (4, "busy", False)


def test_a_version_published_meanwhile_is_not_replaced(retrain, models, old, trained, monkeypatch):
    def resealed(folder, **changes):
        shutil.copytree(trained, folder)
        return Manifest.seal(folder, **Manifest.read(trained).model_dump() | changes)

    def export_while_someone_publishes(run, out, name):
        resealed(out, balance=(2,) * 6)
        by_hand.append(resealed(old.parent / "by-hand", balance=(3,) * 6).version)
        models_folder.publish(old.parent / "by-hand", models, NAME)

    by_hand = []
    monkeypatch.setattr(export, "export", export_while_someone_publishes)
    ran = retrain(old, "--json", "--force", "--max-steps", 1)
    assert (ran.status, ran.json["published"], [version(models)]) == (4, False, by_hand)


def test_a_failure_has_a_status_of_its_own_and_changes_nothing(retrain, models, tmp_path):
    first, ran = version(models), retrain(tmp_path / "nowhere", "--json")
    assert (ran.status, ran.out, version(models)) == (1, "", first)
