"""From a dataset to a finished run."""

import hashlib
import math
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch

from foreact.core.dataset import UNLABELLED, Dataset, Recording
from foreact.core.errors import DataError
from foreact.core.identity import trace
from foreact.core.manifest import Provenance
from foreact.core.progress import Progress, silent
from foreact.core.readers.splits import hold_out
from foreact.model.card import CARD, Card, read_card, save_run
from foreact.model.families import build
from foreact.model.inputs import Compressor, Normaliser
from foreact.model.network import Network
from foreact.model.online.network import OnlineNetwork
from foreact.training.balance import balance
from foreact.training.choices import make_signature, settle
from foreact.training.config import TrainConfig, resumed_config
from foreact.training.corpus import Corpus
from foreact.training.familiar import fit_familiarity
from foreact.training.invention import invent
from foreact.training.loop import Loop
from foreact.training.ranks import join
from foreact.training.rehearsal import rehearse
from foreact.training.runs import CHECKPOINT, REFIT_CHECKPOINT, Brief, begun, claim
from foreact.training.sampling import Sampler
from foreact.training.takes import Take
from foreact.training.validation import beside_repeat, calibrate, gather_outcomes
from foreact.training.warm_start import grown, inherit, start_from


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
    run.mkdir(parents=True, exist_ok=True)
    earlier, resumed = None, begun(run) if resume else None
    if warm_start is not None:
        config, before, earlier = start_from(warm_start, config)
    if resumed is not None:
        config = resumed_config(resumed.training.config, config, run)
    config = settle(dataset, config)
    signature = make_signature(dataset, config)
    if warm_start is not None:
        signature = grown(before, signature)
    fitting, validating = cut_validation(dataset.train, config.validation, signature.step)
    provenance = Provenance(
        config=config.model_dump(mode="json"),
        trained_on=tuple(map(trace, fitting + (validating if config.refit else ()))),
        validated_on=tuple(map(trace, validating)),
        held_out=tuple(sorted(map(trace, set(dataset.test) - set(dataset.train)))),
        credit=config.credit,
    )
    digests = "".join(recording.digest for recording in fitting + validating).encode()
    brief = Brief(
        signature=signature, training=provenance, data=hashlib.sha256(digests).hexdigest()
    )
    torch.manual_seed(config.seed)
    network = build(signature, config.network)

    with (
        join(device) as rank,
        claim(run, brief, resumed) if rank.number == 0 else nullcontext(),
        tempfile.TemporaryFile(dir=run) as scratch,
    ):
        rank.agree([(run / name).is_file() for name in (CARD, CHECKPOINT)], f"see the same {run}")
        if (run / CARD).is_file():
            return read_card(run)
        progress = progress if rank.number == 0 else silent
        corpus = Corpus(signature, dataset, scratch)
        takes, held = corpus.add(fitting, progress), corpus.add(validating, progress)
        progress("preparing", 0, 1)
        if earlier is not None:
            inherit(network, earlier)
        elif signature.input == "features":
            _standardise(network, torch.from_numpy(corpus.sample(takes)))
        unchanged = config.model_copy(update={"invented": 0, "stretch": 0, "shift": 0})
        validation = Sampler(corpus, held, unchanged)
        loop = Loop(network, config, rank, run / CHECKPOINT)
        network = loop.fit(_sampler(corpus, takes, config), validation, progress)

        progress("calibrating", 0, 1)
        clean = Sampler(corpus, held, unchanged.model_copy(update={"noise": 0}))
        outcomes = gather_outcomes(network, clean if signature.input == "labels" else validation)
        calibration = calibrate(outcomes, online=config.online)
        scores = {
            "step": loop.best["step"],
            "loss": round(loop.best["loss"], 4),
            "horizons": beside_repeat(network, clean),
        }
        if isinstance(network, OnlineNetwork):
            calibration, live = rehearse(network, clean, takes, calibration)
            scores |= live
        if config.refit:
            again = _for_refit(config, loop.step)
            loop = Loop(network.requires_grad_(), again, rank, run / REFIT_CHECKPOINT)
            network = loop.fit(_sampler(corpus, takes + held, again), None, progress)
        card = Card(
            signature=signature,
            training=provenance.model_copy(update={"validation": scores}),
            calibration=calibration,
            balance=balance(takes + held, signature),
        )
        if rank.number == 0:
            subjects = [recording.subject for recording in fitting + validating]
            save_run(run, card, network, fit_familiarity(corpus, takes + held, subjects))
            for checkpoint in run.glob(f"*{CHECKPOINT}"):
                checkpoint.unlink()
    return card


def cut_validation(
    recordings: Sequence[Recording], share: float, step: float = 1
) -> tuple[tuple[Recording, ...], tuple[Recording, ...]]:
    """The recordings to train on, and to validate on. Each has at least a `step` of labels."""
    labelled = [r for r in recordings if np.count_nonzero(r.labels != UNLABELLED) >= step * r.fps]
    if len(labelled) < 2:
        raise DataError(
            f"expected at least 2 labelled recordings, one of them to validate on, got "
            f"{len(labelled)}; cut a long recording into several"
        )
    return hold_out(labelled, share, salt="validation ", exact=True)[:2]


def _sampler(corpus: Corpus, takes: list[Take], config: TrainConfig) -> Sampler:
    invented = []
    if count := math.ceil(config.invented * config.updates * config.recordings / 4):
        invented = invent(
            takes, corpus.signature, count=count, max_steps=config.updates, seed=config.seed
        )
    return Sampler(corpus, takes, config, invented)


def _for_refit(config: TrainConfig, taken: int) -> TrainConfig:
    """The settings for going on from weights that have had `taken` steps."""
    steps = math.ceil(config.refit * taken)
    decay = config.decay_after and max(config.decay_after - taken, 0)
    return config.model_copy(update={"max_steps": steps, "first_stage": 0, "decay_after": decay})


def _standardise(network: Network, sample: torch.Tensor) -> None:
    for module in network.modules():
        if isinstance(module, Normaliser | Compressor):
            module.fit(sample)
    if isinstance(network, OnlineNetwork) and network.encoder is not None:
        network.encoder.fit(network.normaliser(sample))
