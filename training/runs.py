"""The folder of an unfinished run: one training writes to it, and it resumes as it began."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel

from foreact.core.errors import BundleError
from foreact.core.files import atomic
from foreact.core.info import Signature
from foreact.core.manifest import Provenance, read_versioned
from foreact.model.card import FORMAT

BRIEF = "run.json"
CHECKPOINT = "checkpoint.pt"
REFIT_CHECKPOINT = f"refit.{CHECKPOINT}"
CURVES = "curves"


class Brief(BaseModel):
    """What a run set out to do."""

    format: int = FORMAT
    signature: Signature
    training: Provenance
    data: str
    """A digest of the labels and the features."""

    @property
    def fingerprints(self) -> set[str]:
        return {each.split()[0] for each in self.training.trained_on + self.training.validated_on}


def begun(run: Path) -> Brief | None:
    """The brief of `run`, if it has got far enough to have something to lose."""
    if (run / BRIEF).is_file() and _contents(run) - {BRIEF, CURVES}:
        return read_versioned(Brief, run / BRIEF, FORMAT)
    return None


@contextmanager
def claim(run: Path, brief: Brief, resumed: Brief | None) -> Iterator[None]:
    """Hold `run` for this training, which must overwrite nothing."""
    try:
        lock = FileLock(run / ".lock").acquire(timeout=0)
    except Timeout:
        raise BundleError(f"another training is writing to {run}") from None
    with lock:
        for draft in run.glob(f".*.{CHECKPOINT}"):  # Left by a kill.
            draft.unlink()
        if resumed is not None:
            # Each format has its own digest.
            same = resumed.data == brief.data or resumed.format != brief.format
            if not same or (resumed.signature, resumed.fingerprints) != (
                brief.signature,
                brief.fingerprints,
            ):
                raise BundleError(
                    f"{run} was begun with other data; resume it as it was, "
                    "or choose another folder"
                )
        elif (found := _contents(run)) - {BRIEF, CURVES}:
            remedy = "add --resume to go on with it, or " if BRIEF in found else ""
            raise BundleError(f"{run} is not empty; {remedy}choose another folder")
        else:
            with atomic(run / BRIEF) as draft:
                draft.write_text(brief.model_dump_json(indent=1) + "\n", "utf-8")
        yield


def _contents(run: Path) -> set[str]:
    return {path.name for path in run.iterdir() if not path.name.startswith(".")}
