"""One retraining, from the lock to the verdict."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

import filelock
from pydantic import computed_field

from foreact.core.dataset import Dataset
from foreact.core.device import Device
from foreact.core.errors import BundleError, InputError
from foreact.core.manifest import Manifest
from foreact.core.progress import Progress, silent
from foreact.core.store import models_folder, publishing
from foreact.runtime import load
from foreact.training.evaluation.scores import Frozen
from foreact.training.retrain.gate import Comparison, compare
from foreact.training.retrain.journal import Journal
from foreact.training.retrain.plan import Plan

LOCK, WORK = ".retrain.lock", ".retraining"
FIXED = ("model", "preset", "step", "context", "max_horizon", "continuous", "network")
"""The settings that only the first version of a name can choose."""

Read: TypeAlias = Callable[[Manifest | None], Sequence[Dataset]]
"""Reads the data in the form that the current version, if there is one, takes."""


@dataclass(frozen=True, kw_only=True)
class Request:
    models: Path
    name: str
    tolerance: float
    """How much lower a candidate's mean log-likelihood may be."""
    config: Path | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    force: bool = False
    """Train even on data that has been tried."""
    new_only: bool = False
    """Go on without old held-out recordings."""
    device: Device = "auto"


class Outcome(Frozen):
    outcome: Literal["published", "refused", "nothing-new", "busy"]
    reason: str
    previous: str | None = None
    """The version that was current when the run began."""
    candidate: str | None = None
    tolerance: float | None = None
    old: Comparison | None = None
    new: Comparison | None = None
    new_actions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def published(self) -> bool:
        return self.outcome == "published"


def retrain(read: Read, request: Request, progress: Progress = silent) -> Outcome:
    if not 0 <= request.tolerance < float("inf"):
        raise InputError(f"tolerance: expected a number of 0 or more, got {request.tolerance:g}")
    home = models_folder.home(request.models, request.name)
    home.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(home / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        return Outcome(outcome="busy", reason=f"another run is retraining {request.name}")
    with lock:
        shutil.rmtree(home / WORK, ignore_errors=True)  # Left by a run that was killed.
        try:
            return _retrain(read, request, home, progress)
        finally:
            shutil.rmtree(home / WORK, ignore_errors=True)


def _retrain(read: Read, request: Request, home: Path, progress: Progress) -> Outcome:
    bundle = models_folder.current(request.models, request.name)
    current = load(bundle, device=request.device) if bundle else None
    manifest, journal = current.manifest if current else None, Journal.read(home)
    plan = Plan.make(read(manifest), manifest, journal)
    previous = manifest.version if manifest else None
    if manifest and (stop := _reason_to_stop(plan, request)):
        return stop.model_copy(update={"previous": previous})

    exported = home / WORK / "bundle"
    notes = [*plan.notes, *_train(plan, request, bundle, exported, progress)]
    candidate = load(exported, device=request.device)
    progress("comparing", 0, 1)
    old, new = (
        compare(candidate, current, each, plan.dataset.actions) for each in (plan.old, plan.new)
    )
    if current and new is None:
        notes.append("no new recording is held out, so only the old ones judge the candidate")
    objection = _objection(old, new, request) if current else None

    def record(published: bool | None) -> None:
        update = {"version": candidate.info.version, "published": published}
        attempts = (*journal.attempts, plan.attempt.model_copy(update=update))
        Journal(held_out=plan.sides, attempts=attempts).write(home)

    if objection is None:
        # First, so that no version is ever current without a record of what is held out from it.
        record(None)
        try:
            publishing.publish(exported, request.models, request.name, replaces=previous)
        except BundleError as error:
            if error.code != "superseded":
                raise
            reason = "the current version changed while the candidate was trained; run again"
            return Outcome(outcome="busy", reason=reason, previous=previous)
    record(objection is None)
    praise = "it is no worse than the current version" if current else "it is the first version"
    return Outcome(
        outcome="refused" if objection else "published",
        reason=objection or praise,
        previous=previous,
        candidate=candidate.info.version,
        tolerance=request.tolerance,
        old=old,
        new=new,
        new_actions=tuple(
            a for a in candidate.info.actions if manifest and a not in manifest.index
        ),
        notes=tuple(notes),
    )


def _reason_to_stop(plan: Plan, request: Request) -> Outcome | None:
    if not request.force and (plan.tried or not plan.fresh):
        reason = "the current version has learned from every recording that is not held out"
        if plan.tried and plan.fresh:
            fate = "published, and is no longer current" if plan.tried.published else "refused"
            reason = f"this data was tried: {plan.tried.version} was {fate}"
        return Outcome(outcome="nothing-new", reason=f"{reason}; --force trains anyway")
    if not plan.old and not request.new_only:
        return Outcome(
            outcome="refused",
            reason="there is no held-out recording of the current version's data, so nothing would "
            "show what a candidate forgets; give the old data too, or pass --new-only",
        )
    return None


def _train(
    plan: Plan, request: Request, current: Path | None, out: Path, progress: Progress
) -> list[str]:
    """Train and export the candidate. Returns a note for each setting that could not be had."""
    # Most runs from cron find nothing new, and need not wait for torch.
    from foreact.export import export
    from foreact.training.config import make_config
    from foreact.training.train import train

    settings = {key: value for key, value in request.settings.items() if value is not None}
    notes = []
    if current is not None:
        inherited = Manifest.read(current).training.config
        fixed = {key: inherited[key] for key in FIXED}
        notes = [
            f"--{key.replace('_', '-')} is ignored: it stays as the current version has it"
            for key in FIXED
            if settings.get(key, fixed[key]) != fixed[key]
        ]
        # A warm start stores a first stage of 0, which no config may ask for.
        kept = {key: value for key, value in inherited.items() if key != "first_stage"}
        settings = ({} if request.config else kept) | settings | fixed
    config, run = make_config(request.config, **settings), out.with_name("run")
    if current is not None and not config.credit:  # The weights still owe it to the old data.
        config = config.model_copy(update={"credit": inherited["credit"]})
    train(plan.dataset, config, run, device=request.device, warm_start=current, progress=progress)
    progress("exporting", 0, 1)
    export(run, out, name=request.name)
    return notes


def _objection(old: Comparison | None, new: Comparison | None, request: Request) -> str | None:
    if old is None and (new is None or not request.new_only):
        return "the held-out recordings have too few labels to compare the versions on"
    worse = [
        f"the {which} held-out recordings ({each.candidate:.3f} against {each.current:.3f})"
        for which, each in (("old", old), ("new", new))
        if each and not each.passes(request.tolerance)
    ]
    return f"its log-likelihood is lower on {' and on '.join(worse)}" if worse else None
