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
from foreact.core.store import models_folder
from foreact.core.store.publishing import publish
from foreact.runtime import load
from foreact.training.evaluation.scores import Frozen
from foreact.training.retrain.comparison import Comparison
from foreact.training.retrain.division import Division
from foreact.training.retrain.journal import Attempt, Journal
from foreact.training.retrain.verdict import Verdict

LOCK, WORK = ".retrain.lock", ".retraining"
FIXED = ("model", "preset", "step", "context", "max_horizon", "continuous")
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
    """Go on though some or all of the current version's data is missing."""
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
    best: Comparison | None = None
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
    pointer, journal = models_folder.read_pointer(request.models, request.name), Journal.read(home)
    previous = pointer.version if pointer else None
    bundle = home / previous if previous else None
    current = load(bundle, device=request.device) if bundle else None
    manifest = current.manifest if current else None
    earlier = journal.to_match(pointer.history if pointer else ())
    marked = {key for marks in earlier.values() for key in marks.recordings}
    division = Division.make(read(manifest), manifest, journal, marked)
    if current and (stop := _reason_to_stop(division, request)):
        return stop.model_copy(update={"previous": previous, "notes": division.notes})

    exported = home / WORK / "bundle"
    notes = [*division.notes, *_train(division.dataset, request, bundle, exported, progress)]
    candidate = load(exported, device=request.device)
    progress("comparing", 0, 1)
    verdict = Verdict.reach(candidate, current, division, earlier)
    if current and verdict.new is None:
        notes.append("no new recording is held out, so only the old ones judge the candidate")
    objection = verdict.objection(request.tolerance, new_only=request.new_only) if current else None

    def record(published: bool | None) -> None:
        train = tuple(division.keys[each] for each in division.dataset.train)
        attempt = Attempt(version=candidate.info.version, train=train, published=published)
        marks = journal.marks | ({} if objection else verdict.marks)
        update = {"attempts": (*division.journal.attempts, attempt), "marks": marks}
        division.journal.model_copy(update=update).write(home)

    if objection is None:
        # First, so that no version is ever current without a record of what is held out from it.
        record(None)
        try:
            publish(exported, request.models, request.name, replaces=previous)
        except BundleError as error:
            if error.code != "superseded":
                raise
            reason = "the current version changed while the candidate was trained; run again"
            return Outcome(outcome="busy", reason=reason, previous=previous)
    record(objection is None)
    praise = "it is no worse than any version so far" if current else "it is the first version"
    return Outcome(
        outcome="refused" if objection else "published",
        reason=objection or praise,
        previous=previous,
        candidate=candidate.info.version,
        tolerance=request.tolerance,
        old=verdict.old,
        new=verdict.new,
        best=verdict.best,
        new_actions=tuple(
            name for name in candidate.info.all_actions if manifest and name not in manifest.index
        ),
        notes=tuple(notes),
    )


def _reason_to_stop(division: Division, request: Request) -> Outcome | None:
    if not request.force and (division.tried or not division.fresh):
        reason = "the current version has learned from every recording that is not held out"
        if (tried := division.tried) and division.fresh:
            fate = "published, and is no longer current" if tried.published else "refused"
            reason = f"this data was tried: {tried.version} was {fate}"
        return Outcome(outcome="nothing-new", reason=f"{reason}; --force trains anyway")
    if (division.absent or not division.old) and not request.new_only:
        return Outcome(
            outcome="refused",
            reason=f"{division.absent or 'the'} recordings of the current version's data are "
            "missing, and a candidate would forget them; give the old data too, or pass --new-only",
        )
    return None


def _train(
    dataset: Dataset, request: Request, current: Path | None, out: Path, progress: Progress
) -> list[str]:
    """Train and export the candidate. Returns a note for each setting that could not be had."""
    # Most runs from cron find nothing new, and need not wait for torch.
    from foreact.export import export
    from foreact.training.config import make_config
    from foreact.training.train import train

    settings = {key: value for key, value in request.settings.items() if value is not None}
    notes = []
    if current is not None:
        manifest = Manifest.read(current)
        inherited = manifest.training.config
        fixed = {key: inherited[key] for key in FIXED}
        notes = [
            f"--{key.replace('_', '-')} is ignored: it stays as the current version has it"
            for key in FIXED
            if settings.get(key, fixed[key]) != fixed[key]
        ]
        # A warm start settles these by itself.
        kept = {key: inherited[key] for key in inherited.keys() - {"network", "first_stage"}}
        if (manifest.format, inherited["preset"]) == (1, "online"):  # They suit another network.
            kept = {key: inherited[key] for key in ("seed", "noise", "validation")}
        settings = ({} if request.config else kept) | settings | fixed
    config, run = make_config(request.config, **settings), out.with_name("run")
    if current is not None and not config.credit:  # The weights still owe it to the old data.
        config = config.model_copy(update={"credit": inherited["credit"]})
    train(dataset, config, run, device=request.device, warm_start=current, progress=progress)
    progress("exporting", 0, 1)
    export(run, out, name=request.name)
    return notes
