"""What an operator chooses, with the defaults. It imports little: `--help` reads it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from foreact.core.device import Device

MB = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_streams: int = 4096
    max_followers: int = 256
    max_state_mb: int = 4096
    max_queue: int = 512
    max_body_mb: int = 64
    max_record_mb: int = 10240
    idle_seconds: float = 300
    transfer_seconds: float = 30
    stall_seconds: float = 30
    drain_seconds: float = 20


@dataclass(frozen=True, kw_only=True)
class Settings:
    paths: tuple[Path, ...] = ()
    host: str = "127.0.0.1"
    port: int = 8000
    device: Device = "auto"
    backend: Literal["onnx", "torchscript"] = "onnx"
    threads: int = 1
    record: Path | None = None
    mqtt: str | None = field(default=None, repr=False)
    allow_hosts: frozenset[str] = frozenset()
    key: str | None = field(default=None, repr=False)
    no_auth: bool = False
    limits: Limits = Limits()
