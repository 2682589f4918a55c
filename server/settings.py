"""What an operator chooses."""

from dataclasses import dataclass, field
from pathlib import Path

from foreact.core.device import Device
from foreact.runtime.backend import BackendName


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """The defaults are those of `foreact serve`."""

    max_streams: int
    max_state_bytes: int
    max_queue: int
    max_body_bytes: int
    max_record_bytes: int
    idle_seconds: float
    transfer_seconds: float
    stall_seconds: float
    drain_seconds: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    paths: tuple[Path, ...]
    host: str
    port: int
    device: Device
    backend: BackendName
    threads: int
    record: Path | None
    allow_hosts: frozenset[str]
    key: str | None = field(repr=False)
    no_auth: bool
    limits: Limits
