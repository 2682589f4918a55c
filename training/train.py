"""From a dataset to a finished run."""

import hashlib
import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from filelock import FileLock, Timeout
from pydantic import BaseModel

from foreact.core.dataset import Dataset, Recording
from foreact.core.errors import BundleError
from foreact.core.files import atomic
from foreact.core.info import Signature
from foreact.core.manifest import Provenance, read_versioned
from foreact.core.progress import Progress, silent
from foreact.model.card import CARD, FORMAT, Card, load_network, read_card, save_run
from foreact.model.families import build
from foreact.model.inputs import Normaliser
from foreact.model.network import Network
from foreact.training.config import UNSTORED, TrainConfig, as_begun, make_signature
from foreact.training.corpus import Corpus, cut_validation
from foreact.training.loop import CURVES, Loop
from foreact.training.ranks import join
from foreact.training.sampling import Sampler
from foreact.training.validation import beside_repeat, calibrate, fit_balance, gather_outcomes
from foreact.training.warm_start import grown, inherit

BRIEF = "run.json"
CHECKPOINT = "checkpoint.pt"
REFIT_CHECKPOINT = f"refit.{CHECKPOINT}"


class Brief(BaseModel):
    """What a run set out to do. Only the same can resume it."""

    format: int = FORMAT
    signature: Signature
    training: Provenance
    data: str
    """A digest of the labels and of some of the features."""


def train(
    dataset: Dataset,
    config: TrainConfig,
    run: Path,
    *,
    device: str = "auto",
    resume: bool = False,
    warm_start: Path | None = None,
    progress: Progress = silent,
) -> Card:
    """Train on `dataset.train` into the folder `run`. Nothing is learned from `dataset.test`.

    A `warm_start` bundle gives the first weights, and fixes the family, input and time scales.
    """
    if resume and (run / BRIEF).is_file() and any(_saved(run)):
        config = as_begun(read_versioned(Brief, run / BRIEF, FORMAT).training.config, config)
    fitting, validating = cut_validation(dataset.train, config.validation)
    # With no test side, only the validation recordings can judge this model against its successor.
    held_out = sorted({each.fingerprint for each in set(dataset.test) - set(dataset.train)})
    refitting = validating if config.refit and held_out else []
    signature, earlier = make_signature(dataset, config), None
    if warm_start is not None:
        card, earlier = load_network(warm_start)
        signature = grown(card.signature, signature)
        network_config = card.training.config["network"]
        config = config.model_copy(update={"network": network_config, "first_stage": 0})
    provenance = Provenance(
        config=config.model_dump(mode="json"),
        trained_on=tuple(recording.fingerprint for recording in fitting + refitting),
        validated_on=tuple(recording.fingerprint for recording in validating),
        held_out=tuple(held_out),
        credit=config.credit,
    )
    brief = Brief(signature=signature, training=provenance, data=_digest(fitting + validating))
    torch.manual_seed(config.seed)
    network = build(signature, config.network)

    with (
        join(device) as rank,
        _claim(run, brief, resume, rank.number == 0),
        tempfile.TemporaryFile(dir=run) as scratch,
    ):
        rank.agree(_saved(run), f"see the same {run}")
        if (run / CARD).is_file():
            return read_card(run)
        progress = progress if rank.number == 0 else silent
        corpus = Corpus(signature, dataset.actions, scratch)
        tracks = corpus.add(fitting, progress)
        progress("preparing", 0, 1)
        training = Sampler(corpus, tracks, config)
        if earlier is not None:
            inherit(network, earlier)
        elif signature.input == "features":
            _standardise(network, corpus)
        tracks = corpus.add(validating, progress)
        unchanged = config.model_copy(update={"invented": 0, "stretch": 0, "shift": 0})
        validation = Sampler(corpus, tracks, unchanged)
        clean = Sampler(corpus, tracks, unchanged.model_copy(update={"noise": 0}))

        loop = Loop(network, config, rank, run / CHECKPOINT)
        network = loop.fit(training, validation, progress)
        outcomes = gather_outcomes(network, validation)
        calibration = calibrate(outcomes)
        scores = {
            "step": loop.best["step"],
            "loss": round(loop.best["loss"], 4),
            "horizons": beside_repeat(network, clean),
        }
        card = Card(
            signature=signature,
            training=provenance.model_copy(update={"validation": scores}),
            calibration=calibration,
            balance=fit_balance(outcomes, calibration.at_scale, training),
        )
        if refitting:
            again = _for_refit(config, rank.leads(loop.best["step"]))
            everything = Sampler(corpus, [*training.tracks, *tracks], again)
            loop = Loop(network.requires_grad_(), again, rank, run / REFIT_CHECKPOINT)
            network = loop.fit(everything, None, progress)
        if rank.number == 0:
            save_run(run, card, network)
            for checkpoint in run.glob(f"*{CHECKPOINT}"):
                checkpoint.unlink()
    return card


def _saved(run: Path) -> list[bool]:
    return [(run / name).is_file() for name in (CARD, CHECKPOINT)]


def _for_refit(config: TrainConfig, taken: int) -> TrainConfig:
    """The settings for going on from weights that have had `taken` steps."""
    steps = math.ceil(config.refit * taken)
    decay = config.decay_after and max(config.decay_after - taken, 0)
    return config.model_copy(update={"max_steps": steps, "first_stage": 0, "decay_after": decay})


def _digest(recordings: list[Recording]) -> str:
    digest = hashlib.sha256()
    for recording in recordings:
        frames = recording.frames()
        digest.update(recording.segments.tobytes() + frames[len(frames) // 2 :][:2].tobytes())
    return digest.hexdigest()[:12]


def _standardise(network: Network, corpus: Corpus) -> None:
    mean, deviation = map(torch.from_numpy, corpus.statistics())
    scale = torch.where(deviation > 1e-20, 1 / deviation, 0)  # A constant feature tells nothing.
    for module in network.modules():
        if isinstance(module, Normaliser):
            module.mean, module.scale = mean, scale


@contextmanager
def _claim(run: Path, brief: Brief, resume: bool, lead: bool) -> Iterator[None]:
    """Hold `run` for this training, which must overwrite nothing."""
    run.mkdir(parents=True, exist_ok=True)
    if not lead:
        yield
        return
    try:
        lock = FileLock(run / ".lock").acquire(timeout=0)
    except Timeout:
        raise BundleError(f"another training is writing to {run}") from None
    with lock:
        for draft in run.glob(f".*.{CHECKPOINT}"):  # Left by a kill.
            draft.unlink()
        found = {path.name for path in run.iterdir() if not path.name.startswith(".")}
        # A run that failed before its first checkpoint has nothing to lose.
        if found - {BRIEF, CURVES} and resume and BRIEF in found:
            _check_same(run, read_versioned(Brief, run / BRIEF, FORMAT), brief)
        elif found - {BRIEF, CURVES}:
            remedy = "add --resume to go on with it, or " if BRIEF in found else ""
            raise BundleError(f"{run} is not empty; {remedy}choose another folder")
        else:
            with atomic(run / BRIEF) as draft:
                draft.write_text(brief.model_dump_json(indent=1) + "\n", "utf-8")
        yield


def _check_same(run: Path, stored: Brief, wanted: Brief) -> None:
    before, now = UNSTORED | stored.training.config, wanted.training.config
    changed = [f"{key} = {before[key]}" for key in before if before[key] != now.get(key)]
    if (stored.signature, stored.data) != (wanted.signature, wanted.data):
        changed = changed or ["other data"]
    if changed:
        raise BundleError(
            f"{run} was begun with {', '.join(changed)}; resume it as it was, "
            "or choose another folder"
        )
