"""The optimisation itself, and the checkpoint that lets it go on after a kill."""

import copy
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tensorboardX import SummaryWriter
from torch import Tensor

from foreact.core.errors import BundleError, ForeactError
from foreact.core.files import atomic
from foreact.core.progress import Progress
from foreact.model.card import FORMAT
from foreact.model.network import Excerpts, Network
from foreact.model.online.network import OnlineNetwork
from foreact.training.config import TrainConfig
from foreact.training.objective import Objective, moved
from foreact.training.optimiser import make_optimiser
from foreact.training.ranks import Rank
from foreact.training.runs import CURVES
from foreact.training.sampling import Batch, Sampler
from foreact.training.validation import validation_losses

EXCERPTS = 64
CHECKS = 10
CHECK_STEPS = 2000
ROUND_STEPS = 50
"""Batches are drawn for so many steps at a time."""
STALE_CHECKS = 3
"""Training stops once so many checks in a row have found nothing worth keeping."""
LENIENCE = 0.02
"""How much worse the last weights may validate than the first and still be kept: a few recordings
favour some checkpoint by luck, and on others the later is nearly always better."""
SAVE_SECONDS = 60


class Loop:
    """A round of steps depends only on the seed and the steps before it, and checkpoints lie
    between rounds, so a resumed run ends the same.

    It goes on from `checkpoint` if there is one, and writes its curves beside it.
    """

    def __init__(self, network: Network, config: TrainConfig, rank: Rank, checkpoint: Path) -> None:
        self.network, self.config, self.rank = network.to(rank.device), config, rank
        self.checkpoint = checkpoint
        self.averaged = copy.deepcopy(network).requires_grad_(False)
        self.optimizer = make_optimiser(
            network, config.optimizer, config.learning_rate, config.weight_decay
        )
        self.step = 0
        self.best: dict[str, Any] = {"loss": math.inf}
        self._first_stage = round(config.first_stage * config.updates)
        self._objective = rank.share(Objective(network)).train()
        # The `online` networks are too small to gain by it, and their hazards need the precision.
        self._half = _mixed_precision(rank.device) and not isinstance(network, OnlineNetwork)
        if checkpoint.is_file():
            self._restore()

    def fit(self, training: Sampler, validation: Sampler | None, progress: Progress) -> Network:
        """The averaged weights, as they were when they did best on `validation`, or else last."""
        last, lead = self.config.updates, self.rank.number == 0
        every = min(math.ceil((last - self._first_stage) / CHECKS), CHECK_STEPS) or 1
        saved, name = time.monotonic(), "training" if validation else "refitting"
        folder = self.checkpoint.parent / CURVES / ("" if validation else name)
        curves = SummaryWriter(str(folder), purge_step=self.step + 1, write_to_disk=lead)
        with curves, _denormals_flushed():
            while self.step < min(last, self.best.get("step", last) + STALE_CHECKS * every):
                first = self.step < self._first_stage
                check = min(self.step + every - (self.step - self._first_stage) % every, last)
                stage, losses = "first stage" if first else name, []
                for passes in self._round(training, self._first_stage if first else check):
                    losses.append(self._learn(passes))
                    self.step += 1
                    progress(stage, self.step, last)
                curves.add_scalar(f"loss/{stage}", self._finite(losses), self.step)
                due = self.step == check and not first
                if due and validation:
                    curves.add_scalar("loss/validation", self._check(validation), self.step)
                if lead and (due or time.monotonic() > saved + SAVE_SECONDS):
                    self._save()
                    saved = time.monotonic()
        if validation and "weights" in self.best:
            self.averaged.load_state_dict(self.best["weights"])
        return self.averaged

    def _restore(self) -> None:
        stored = torch.load(self.checkpoint, map_location=self.rank.device, weights_only=True)
        if stored["format"] > FORMAT:
            raise BundleError(
                f"{self.checkpoint} has the newer format {stored['format']}; upgrade foreact"
            )
        self.step, self.best = stored["step"], stored["best"]
        for name in ("network", "averaged", "optimizer"):
            getattr(self, name).load_state_dict(stored[name])

    def _round(self, sampler: Sampler, until: int) -> Iterator[list[Batch] | list[Excerpts]]:
        """This rank's part of each of the next few steps, in as many passes as memory needs."""
        config, rank, network = self.config, self.rank, self.network
        random = np.random.default_rng((config.seed, self.step, rank.number))
        torch.manual_seed(random.integers(2**62))
        steps = min(until - self.step, ROUND_STEPS)
        if self.step < self._first_stage:
            for _ in range(steps):
                yield [sampler.excerpts(random, math.ceil(EXCERPTS / rank.count))]
            return
        size = math.ceil(config.recordings * config.cuts / rank.count)
        passes = math.ceil(size / sampler.moments_a_pass(network))
        steps = min(steps, max(sampler.moments_at_once(network) // size, 1))
        batches = sampler.batches(network, random, steps * passes, math.ceil(size / passes))
        for _ in range(steps):
            yield list(islice(batches, passes))

    def _learn(self, passes: list[Batch] | list[Excerpts]) -> Tensor:
        config, rank = self.config, self.rank
        self.optimizer.zero_grad()
        loss = torch.zeros((), device=rank.device)
        for batch in passes:
            with torch.autocast("cuda", torch.bfloat16, enabled=self._half):
                part = self._objective(moved(batch, rank.device)) / len(passes)
            part.backward()
            loss += part.detach()
        weights: list[Tensor] = list(self.network.parameters())
        if config.clip:
            torch.nn.utils.clip_grad_norm_(weights, config.clip, foreach=True)
        for group in self.optimizer.param_groups:
            group["lr"] = self._learning_rate()
        self.optimizer.step()
        age = self.step - self._first_stage
        keep = min(config.averaging, max(age, 0) / (abs(age) + 9))
        with torch.no_grad():
            torch._foreach_lerp_(list(self.averaged.parameters()), weights, 1 - keep)
        return loss

    def _learning_rate(self) -> float:
        config, rate = self.config, self.config.learning_rate
        if config.decay_after is not None and self.step - self._first_stage >= config.decay_after:
            rate /= 10
        if config.schedule == "constant" or self.step < self._first_stage:
            return rate
        done = (self.step - self._first_stage + 1) / (config.updates - self._first_stage)
        return rate * min(done / 0.03, 0.55 + 0.45 * math.cos(math.pi * done))

    def _check(self, validation: Sampler) -> float:
        loss = self.rank.leads(self._finite(validation_losses(self.averaged, validation)))
        later = (self.step - self.best.get("step", 0)) / self.config.updates
        if loss < self.best["loss"] * (1 + LENIENCE * later):
            weights = copy.deepcopy(self.averaged.state_dict())
            self.best = {"loss": loss, "step": self.step, "weights": weights}
        return loss

    def _finite(self, losses: list[Tensor]) -> float:
        """Their mean."""
        if not math.isfinite(loss := torch.stack(losses).mean().item()):
            raise ForeactError(
                f"training diverged by step {self.step}; lower learning_rate in a --config file"
            )
        return loss

    def _save(self) -> None:
        stored = {
            name: getattr(self, name).state_dict() for name in ("network", "averaged", "optimizer")
        }
        with atomic(self.checkpoint) as draft, draft.open("wb") as file:
            torch.save({"format": FORMAT, "step": self.step, "best": self.best, **stored}, file)


@contextmanager
def _denormals_flushed() -> Iterator[None]:
    """Gradients that small cost a CPU many times the time."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _mixed_precision(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
