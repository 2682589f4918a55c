"""The bundle format: `manifest.json` and the files that it vouches for."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar, get_args

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field

from foreact.core.errors import BundleError, parse, quoted
from foreact.core.info import Signature
from foreact.core.question import Output

FORMAT = 2
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
TORCHSCRIPT = "graphs.torchscript"
BACKBONE = "backbone.onnx"
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"

Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Stored = TypeVar("Stored", bound=BaseModel)


class Ring(BaseModel):
    """A state tensor: one row of `width` numbers a step, zeros before the stream began."""

    model_config = ConfigDict(frozen=True)

    name: str
    width: int = Field(ge=1)
    advance_rows: int = Field(default=0, ge=0, description="The newest rows that `advance` reads.")
    answer_rows: int = Field(default=0, ge=0, description="The rows that `answer` reads.")
    stride: int = Field(default=1, ge=1, description="Steps between those, back from the newest.")

    @cached_property
    def answer_span(self) -> int:
        return max((self.answer_rows - 1) * self.stride + 1, 0)

    @cached_property
    def length(self) -> int:
        return max(self.advance_rows, self.answer_span)


class Footprint(BaseModel):
    """Roughly how many numbers the graphs hold while they work; the runtime sizes calls by it."""

    model_config = ConfigDict(frozen=True)

    step: int = Field(ge=1, description="For each step advanced.")
    chunk: int = Field(default=128, ge=1, description="The most steps of a stream in one call.")
    stream: int = Field(default=0, ge=0, description="For each stream answered, besides its rings.")
    horizon: int = Field(default=0, ge=0, description="For each horizon answered.")
    time: int = Field(ge=1, description="For each time read off within a horizon.")


class Calibration(BaseModel):
    """Corrections fitted on validation data. Export builds the scales into the graphs."""

    model_config = ConfigDict(frozen=True)

    at_scale: float = 1.0
    begins_scale: float = 1.0
    begins_shift: float = 0.0
    next_scale: float = 1.0
    change_scale: float = 1.0
    end_scale: float = 1.0
    set_threshold: float = Field(default=0.5, description="The default `threshold` of `set`.")
    alert_thresholds: tuple[tuple[float, float], ...] = Field(
        default=(), description="Leads in rising order, each with a watch's default `threshold`."
    )

    def alert_threshold(self, lead: float) -> float:
        """Between two fitted leads it follows the lead's logarithm; past them it stays level."""
        if not self.alert_thresholds:
            return 0.5
        leads, thresholds = zip(*self.alert_thresholds, strict=True)
        return float(np.interp(np.log(lead), np.log(leads), thresholds))


class Provenance(BaseModel):
    """How a model came to be."""

    model_config = ConfigDict(frozen=True)

    config: dict[str, Any] = Field(default_factory=dict)
    trained_on: tuple[str, ...] = Field(default=(), description="Recording fingerprints.")
    validated_on: tuple[str, ...] = ()
    held_out: tuple[str, ...] = Field(default=(), description="Those of the test side.")
    validation: dict[str, Any] = Field(default_factory=dict, description="Validation scores.")
    credit: str = Field(default="", description="Whose data it learned from, and the licence.")


class Manifest(Signature):
    format: int = FORMAT
    name: Name
    version: Name = Field(description="A hash of everything in the bundle but its name.")
    rings: tuple[Ring, ...]
    footprint: Footprint
    tensors: tuple[str, ...] = Field(
        default=("current", "at", "begins", "start"), description="What `answer` returns, in order."
    )
    knots: tuple[float, ...] = Field(
        default=(), description="The seconds at which a whole forecast is given, if it is."
    )
    calibration: Calibration
    balance: tuple[float, ...] = Field(description="Each action's weight under `balanced`.")
    files: dict[Name, str] = Field(description="The SHA-256 of every other file.")
    training: Provenance

    @property
    def outputs(self) -> tuple[Output, ...]:
        return get_args(Output) if self.knots else ("timeline", "set", "at")

    @property
    def graphs(self) -> tuple[str, ...]:
        return ("advance", "answer") if self.knots else ("advance", "condition", "answer")

    @property
    def answer_numbers(self) -> int:
        """Roughly how many numbers `answer` holds for a stream, whatever it is asked."""
        rings = sum(ring.answer_rows * ring.width for ring in self.rings)
        return self.footprint.stream + rings + 2 * len(self.knots) * len(self.all_actions)

    @classmethod
    def seal(cls, bundle: Path, **fields: Any) -> Self:
        """Write the manifest that vouches for the files now in `bundle`."""
        files = {path.name: _checksum(path) for path in sorted(bundle.iterdir())}
        files.pop(MANIFEST, None)
        draft = parse(cls, {**fields, "files": files, "version": "0"}, error=BundleError)
        content = draft.model_dump_json(exclude={"name", "version"}).encode()
        manifest = draft.model_copy(update={"version": hashlib.sha256(content).hexdigest()[:12]})
        (bundle / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", "utf-8")
        return manifest

    @classmethod
    def read(cls, bundle: Path) -> Self:
        if not (bundle / MANIFEST).is_file():
            raise BundleError(
                f"expected a bundle at {bundle}, found no {MANIFEST}; `foreact export` makes one"
            )
        return read_versioned(cls, bundle / MANIFEST, FORMAT)

    def verify(self, bundle: Path) -> None:
        """Refuse a bundle whose files are not the ones that were exported."""
        for name, expected in self.files.items():
            if not (bundle / name).is_file():
                raise BundleError(f"{bundle} is incomplete: {name} is missing")
            if _checksum(bundle / name) != expected:
                raise BundleError(f"{bundle} is damaged: {name} does not match its checksum")


def read_versioned(kind: type[Stored], path: Path, newest: int) -> Stored:
    """A stored JSON file whose `format` is at most `newest`."""
    try:
        fields = orjson.loads(path.read_bytes())
        found = fields.get("format") if isinstance(fields, dict) else None
        if not isinstance(found, int):
            raise BundleError(f"expected a format number, got {quoted(found)}")
        if found > newest:
            raise BundleError(f"its format {found} is newer than {newest}; upgrade foreact")
        return parse(kind, fields, error=BundleError)
    except (OSError, orjson.JSONDecodeError, BundleError) as error:
        raise BundleError(f"cannot read {path}: {error}") from None


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
