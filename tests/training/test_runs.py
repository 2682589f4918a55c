import io
import json
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from foreact.cli.main import app
from foreact.core.dataset import UNLABELLED
from foreact.core.errors import BundleError, DataError, InputError
from foreact.core.manifest import WEIGHTS
from foreact.core.progress import silent
from foreact.model.card import load_network, read_card
from foreact.model.families import build
from foreact.model.network import PLAIN_TRAINING
from foreact.training import sampling
from foreact.training.config import as_begun, make_config, make_signature
from foreact.training.corpus import Corpus, cut_validation
from foreact.training.sampling import Sampler
from foreact.training.train import train
from foreact.training.warm_start import grown, inherit
from tests import synthetic, tiny

SMALL = "recordings = 4\n[network]\nhidden = 24\nfilters = 8\n"


@pytest.fixture
def command(tmp_path):
    data = synthetic.write_mstcn(synthetic.scripted(features=True), tmp_path / "data")
    (tmp_path / "small.toml").write_text(SMALL)
    return ["train", str(data), "--fps", "2", "--config", str(tmp_path / "small.toml")]


def test_a_killed_run_resumes_to_the_very_same_weights(command, tmp_path):
    command += ["--max-steps", "150", "--out"]
    whole = CliRunner().invoke(app, [*command, str(tmp_path / "whole")])
    assert whole.exit_code == 0 and "repeat the last action" in whole.stdout
    assert list((tmp_path / "whole" / "curves").glob("events.out.tfevents.*"))

    killed = tmp_path / "killed"
    with subprocess.Popen([sys.executable, "-m", "foreact.cli", *command, killed]) as process:
        while not (killed / "checkpoint.pt").exists():
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL and not (killed / WEIGHTS).exists()
    assert CliRunner().invoke(app, [*command, str(killed), "--resume"]).exit_code == 0
    assert (killed / WEIGHTS).read_bytes() == (tmp_path / "whole" / WEIGHTS).read_bytes()


@pytest.mark.parametrize(
    "stop",
    [("reading", 3), ("first stage", 1), ("training", 7), ("training", 12), ("refitting", 2)],
)
def test_a_run_stopped_in_any_stage_resumes_to_the_same_card(tmp_path, stop):
    def interrupt(what, done, total):
        if (what, done) == stop:
            raise KeyboardInterrupt

    dataset = synthetic.scripted(4)
    config = tiny.config("anticipatr", max_steps=12, first_stage=0.3, recordings=2)
    with pytest.raises(KeyboardInterrupt):
        train(dataset, config, tmp_path / "stopped", progress=interrupt)
    resumed = train(dataset, config, tmp_path / "stopped", resume=True)
    assert resumed == train(dataset, config, tmp_path / "whole")


def test_a_run_is_never_overwritten_or_resumed_as_something_else(tmp_path):
    dataset, config = synthetic.scripted(4), tiny.config(max_steps=2, recordings=2)
    card = train(dataset, config, tmp_path)
    assert train(dataset, config, tmp_path, resume=True) == card
    with pytest.raises(BundleError, match="add --resume"):
        train(dataset, config, tmp_path)
    with pytest.raises(BundleError, match="begun with seed = 0"):
        train(dataset, config.model_copy(update={"seed": 1}), tmp_path, resume=True)
    with pytest.raises(BundleError, match="other data"):
        train(synthetic.scripted(4, seed=1), config, tmp_path, resume=True)


@pytest.mark.parametrize(("stop", "steps"), [(("training", 160), None), (None, 2)])
def test_a_run_begun_under_the_earlier_defaults_resumes_under_them(tmp_path, stop, steps):
    def interrupt(what, done, total):
        if (what, done) == stop:
            raise KeyboardInterrupt

    small = {"recordings": 1, "cuts": 1, "horizons": 1, "network": {"kernels": [1]}}
    earlier = {"max_steps": steps or 1500, "weight_decay": 0.3, "invented": 0, "refit": 0}
    dataset = synthetic.scripted(4)
    with suppress(KeyboardInterrupt):
        train(dataset, tiny.config(**small | earlier), tmp_path, progress=interrupt)
    brief = json.loads((tmp_path / "run.json").read_text())
    del brief["training"]["config"]["invented"], brief["training"]["config"]["refit"]
    (tmp_path / "run.json").write_text(json.dumps(brief))

    today = tiny.config(**small, max_steps=steps)
    assert train(dataset, today, tmp_path, resume=True).training.config.items() > earlier.items()
    with pytest.raises(BundleError, match=r"begun with weight_decay = 0\.3"):
        train(dataset, today.model_copy(update={"weight_decay": 1}), tmp_path, resume=True)
    with pytest.raises(BundleError, match="begun with invented = 0"):
        train(dataset, today.model_copy(update={"invented": 0.5}), tmp_path, resume=True)


def test_a_setting_that_was_chosen_is_not_taken_for_an_earlier_default():
    config = make_config()
    stored = config.model_dump(mode="json", exclude={"invented", "refit"})
    assert as_begun(stored, config) == make_config(invented=0, refit=0)


def test_two_ranks_learn_as_well_as_one_process(command, tmp_path):
    command += ["--max-steps", "200", "--out"]
    assert CliRunner().invoke(app, [*command, str(tmp_path / "one")]).exit_code == 0
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    loopback = [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    subprocess.run(
        [*torchrun, *loopback, "-m", "foreact.cli", *command, tmp_path / "two"], check=True
    )
    one, two = (read_card(tmp_path / run).training.validation["loss"] for run in ("one", "two"))
    assert two == pytest.approx(one, rel=0.1) and two != one


def test_validation_keeps_subjects_together_and_never_touches_the_test_side(tmp_path):
    dataset = synthetic.scripted(18)
    recordings = [replace(each, subject=f"P{n // 3}") for n, each in enumerate(dataset.train)]
    fitting, validating = cut_validation(recordings, 0.25)
    assert (len(fitting), len(validating)) == (12, 6)
    assert not {each.subject for each in fitting} & {each.subject for each in validating}
    used = train(dataset, tiny.config(max_steps=1, recordings=2), tmp_path).training
    assert {*used.trained_on, *used.validated_on} == {each.fingerprint for each in dataset.train}
    lopsided = [replace(each, subject="alice" if n else "bob") for n, each in enumerate(recordings)]
    swapped = [replace(each, subject="bob" if n else "alice") for n, each in enumerate(recordings)]
    assert [len(cut_validation(each, 0.125)[1]) for each in (lopsided, swapped)] == [1, 1]
    with pytest.raises(DataError, match="at least 2 labelled recordings"):
        cut_validation(recordings[:1], 0.25)


def test_unlabelled_time_and_a_cut_off_end_are_never_targets():
    recording = synthetic.scripted(1).train[0]
    labels = np.where(
        recording.labels == synthetic.ACTIONS.index("cut"), UNLABELLED, recording.labels
    )
    segments = recording.segments[recording.segments[:, 2] != synthetic.ACTIONS.index("cut")]
    corpus = Corpus(tiny.signature(), synthetic.ACTIONS, io.BytesIO())
    tracks = corpus.add([replace(recording, labels=labels, segments=segments, ended=False)], silent)
    batch = Sampler(corpus, tracks, tiny.config()).batch(np.random.default_rng(0), 32)
    assert set(batch.targets.at.unique().tolist()) == {UNLABELLED, 0, 1, 3, 4}
    assert not (batch.targets.known & (batch.targets.at == UNLABELLED)).any()
    assert not batch.steps[..., 2].any()


def test_no_feature_from_after_a_cut_is_among_its_steps(tmp_path):
    """Each frame holds its own time, and the only segment that begins shows where the cut is."""
    recording = synthetic.performance(
        "clock", [("take", 50), ("cut", 1)], np.random.default_rng(0), jitter=0
    )
    clock = np.repeat(np.arange(1, 103)[:, None] / 2, 8, 1)
    signature = tiny.signature(input="features", step=5)
    with (tmp_path / "scratch").open("w+b") as scratch:
        corpus = Corpus(signature, synthetic.ACTIONS, scratch)
        tracks = corpus.add([replace(recording, features=lambda: clock)], silent)
        sampler = Sampler(corpus, tracks, tiny.config(**PLAIN_TRAINING))
        batch = sampler.batch(np.random.default_rng(0), 8)
    now = 50 - batch.targets.start[:, 0, 0, 2] * batch.times[:, 0, 0]
    newest = batch.steps[batch.streams, batch.cuts - 1, 0]
    torch.testing.assert_close(newest[now > 0], now[now > 0] - 2.25, atol=1e-3, rtol=0)


def test_wide_data_is_taken_in_passes_that_fit_in_memory(tmp_path, monkeypatch):
    sizes, draw = [], Sampler.batch
    monkeypatch.setattr(sampling, "PASS_NUMBERS", 20_000)
    monkeypatch.setattr(Sampler, "batch", lambda s, r, n, *h: sizes.append(n) or draw(s, r, n, *h))
    train(synthetic.scripted(4), tiny.config(max_steps=1, context=50), tmp_path)
    assert sizes[:6] == [3, 3, 3, 3, 3, 1] and max(sizes) == 3


def test_context_and_horizon_cover_the_longest_recording_by_default():
    dataset = synthetic.scripted()
    longest = max(recording.duration for recording in dataset.train)
    signature = make_signature(dataset, make_config(step=2))
    assert longest <= signature.context == signature.max_horizon < longest + 2
    assert make_signature(dataset, make_config(preset="paper")).context == 30


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lerning_rate = 1", "unknown field 'lerning_rate'"),
        ("[network]\nfilters = 0", "filters: input should be greater than 0"),
        ("network = 3", "network: input should be a valid dictionary"),
        ("model = 'lstm'", "expected one of tos, anticipatr"),
        ("[network]\ncounts = 'segments'", "begin from the paper preset"),
        ("model = 'anticipatr'\nfirst_stage = 0", "would stay random"),
        ("max_steps: 3", "expected TOML"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, cause):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        make_config(tmp_path / "config.toml")


@pytest.mark.parametrize("family", ["tos", "anticipatr"])
def test_a_warm_start_with_a_new_action_keeps_what_was_learned(bundle, family):
    card, earlier = load_network(bundle(family))
    wanted = tiny.signature(family, actions=("wash", "cut", "<end>"), feature_dim=2)
    signature = grown(card.signature, wanted)
    assert signature.actions == (*synthetic.ACTIONS, "wash", "<end>") and signature.feature_dim == 6
    network = build(signature, json.loads(json.dumps(card.training.config["network"]))).eval()
    inherit(network, earlier)

    def begins(net):
        steps = torch.eye(net.observable)[None, [0, 0, 1, 1, 2]]
        rows, times = net.advance(steps, net.empty_state(1, steps)), torch.full((1, 1, 1), 5.0)
        state = net.states_at(rows, torch.tensor([0]), torch.tensor([5]))
        return net.answer(state, net.condition(times[..., 0], times)).begins.flatten()

    torch.testing.assert_close(
        begins(network)[[0, 1, 2, 3, 4, 6]], begins(earlier), atol=0.02, rtol=0
    )
