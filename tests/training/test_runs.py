import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from foreact.cli.main import app
from foreact.core.errors import BundleError, DataError, InputError
from foreact.core.identity import trace
from foreact.core.manifest import WEIGHTS
from foreact.model.card import read_card
from foreact.model.families import build
from foreact.training.config import make_config
from foreact.training.train import cut_validation, train
from foreact.training.warm_start import grown, inherit
from tests import synthetic, tiny

SMALL = "recordings = 4\n[network]\noutlook = 32\nhidden = 24\n"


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
    config = tiny.config(
        "anticipatr", "paper", max_steps=12, first_stage=0.3, recordings=2, refit=0.4
    )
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


def test_a_run_resumes_under_its_stored_settings(tmp_path):
    def interrupt(what, done, total):
        if what == "refitting":
            raise KeyboardInterrupt

    dataset = synthetic.scripted(4)
    with pytest.raises(KeyboardInterrupt):
        train(dataset, tiny.config(max_steps=4, weight_decay=0.3), tmp_path, progress=interrupt)
    with pytest.raises(BundleError, match=r"begun with weight_decay = 0\.3"):
        train(dataset, make_config(weight_decay=1), tmp_path, resume=True)
    config = train(dataset, make_config(), tmp_path, resume=True).training.config
    assert (config["max_steps"], config["network"]["outlook"]) == (4, 48)


def test_training_stops_once_validation_has_stopped_improving(tmp_path):
    """The validation recordings go the other way round."""
    dataset, steps = synthetic.scripted(8), []
    backwards = synthetic.scripted(8, script=synthetic.SCRIPT[::-1]).train
    validating = cut_validation(dataset.train, 0.125)[1]
    mixed = [b if a in validating else a for a, b in zip(dataset.train, backwards, strict=True)]
    config = tiny.config(max_steps=200, recordings=2, refit=0, invented=0)
    card = train(
        replace(dataset, train=tuple(mixed)), config, tmp_path,
        progress=lambda what, done, _: what == "training" and steps.append(done),
    )  # fmt: skip
    assert card.training.validation["step"] < steps[-1] <= 120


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
    assert {*used.trained_on, *used.validated_on} == set(map(trace, dataset.train))
    with pytest.raises(DataError, match="at least 2 labelled recordings"):
        cut_validation(recordings[:1], 0.25)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lerning_rate = 1", "unknown field 'lerning_rate'"),
        ("[network]\nfilters = 0", "filters: input should be greater than 0"),
        ("network = 3", "network: input should be a valid dictionary"),
        ("model = 'lstm'", "expected one of tos, anticipatr"),
        ("[network]\ncounts = 'segments'", "begin from the paper preset"),
        ("model = 'anticipatr'\npreset = 'paper'\nfirst_stage = 0", "would stay random"),
        ("max_steps: 3", "expected TOML"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, cause):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        make_config(tmp_path / "config.toml")


@pytest.mark.parametrize("family", ["tos", "anticipatr"])
@pytest.mark.parametrize("parallel", [(), ("knife", "spoon")])
def test_a_warm_start_with_a_new_action_keeps_what_was_learned(family, parallel):
    settings = tiny.config(family).network
    before = tiny.signature(family, parallel=parallel, feature_dim=5 + len(parallel))
    earlier = build(before, settings).eval()
    signature = grown(before, tiny.signature(family, actions=("wash", "cut", "<end>")))
    assert signature.actions == (*synthetic.ACTIONS, "wash", "<end>")
    assert signature.feature_dim == before.feature_dim + 1
    network = build(signature, settings).eval()
    for weight in network.parameters():
        weight.data.zero_()  # So that the new action bears on no other.
    inherit(network, earlier)

    def later(net):
        steps = torch.eye(net.signature.feature_dim)[None, [0, 0, 1, 1, 2]]
        steps[..., -1] += bool(parallel)
        rows = net.advance(steps, net.empty_state(1, steps))
        answer = net.answer({name: row[:, -1:] for name, row in rows.items()}, ())
        return answer.change, answer.next[:, :5].log().diff(), answer.onset[..., net.actions :]

    torch.testing.assert_close(later(network), later(earlier), atol=1e-5, rtol=0)


def test_a_warm_start_can_add_actions_and_a_first_track_at_once():
    settings, before = tiny.config().network, tiny.signature()
    wanted = tiny.signature(actions=("wash", "<end>"), parallel=("knife",))
    earlier, network = build(before, settings), build(grown(before, wanted), settings)
    inherit(network, earlier)
    assert torch.equal(network.own_nature[[0, 1, 2, 3, 4, 6]], earlier.own_nature)
    assert torch.equal(network.to_later.direct.weight[6], earlier.to_later.direct.weight[5])


def test_a_recording_shorter_than_a_step_is_left_out(tmp_path):
    [*whole, stub] = synthetic.scripted(3).train
    stub = replace(stub, labels=stub.labels[:1], segments=np.array([[0, 1, 0]]))
    dataset = replace(synthetic.scripted(0), train=(*whole, stub))
    assert len(train(dataset, tiny.config(max_steps=1), tmp_path).training.trained_on) == 2
