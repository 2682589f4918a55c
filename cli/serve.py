"""`foreact serve`."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from foreact.core.device import Device
from foreact.server.settings import Limits, Settings

app = typer.Typer()


def _option(name: str, help: str, **details: Any) -> Any:
    variable = f"FOREACT_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", envvar=variable, help=help, **details)


@app.command()
def serve(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="PATH",
            envvar="FOREACT_PATHS",
            help="Bundles and models folders. With none, the embedded models are served.",
        ),
    ] = None,
    host: Annotated[str, _option("host", "Any but loopback needs a key.")] = Settings.host,
    port: Annotated[int, _option("port", "0 picks a free one.", min=0, max=65535)] = Settings.port,
    device: Annotated[Device, _option("device", "Where the models run.")] = Settings.device,
    backend: Annotated[
        Literal["onnx", "torchscript"], _option("backend", "What runs them.")
    ] = Settings.backend,
    threads: Annotated[
        int, _option("threads", "For each inference call.", min=1)
    ] = Settings.threads,
    record: Annotated[
        Path | None, _option("record", "Save streams here, as a dataset.", metavar="DIR")
    ] = None,
    mqtt: Annotated[
        str | None, _option("mqtt", "Publish named streams to this broker.", metavar="URL")
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        _option("allow-host", "A name of this server, or a site that may use it.", metavar="NAME"),
    ] = None,
    no_auth: Annotated[bool, _option("no-auth", "Serve other machines with no key.")] = False,
    max_streams: Annotated[
        int, _option("max-streams", "Open streams.", min=1)
    ] = Limits.max_streams,
    max_followers: Annotated[
        int, _option("max-followers", "Readers of streams' events.", min=0)
    ] = Limits.max_followers,
    max_state_mb: Annotated[
        int, _option("max-state-mb", "The state of all streams.", min=1)
    ] = Limits.max_state_mb,
    max_queue: Annotated[
        int, _option("max-queue", "Requests in progress.", min=1)
    ] = Limits.max_queue,
    max_body_mb: Annotated[
        int, _option("max-body-mb", "One request's body.", min=1)
    ] = Limits.max_body_mb,
    max_record_mb: Annotated[
        int, _option("max-record-mb", "The --record folder.", min=1)
    ] = Limits.max_record_mb,
    idle_seconds: Annotated[
        float, _option("idle-seconds", "Close a stream silent for this long.", min=0.1)
    ] = Limits.idle_seconds,
    transfer_seconds: Annotated[
        float, _option("transfer-seconds", "For a body to arrive, or a reply to be read.", min=0.1)
    ] = Limits.transfer_seconds,
    stall_seconds: Annotated[
        float, _option("stall-seconds", "Fail /healthz after no progress for this long.", min=0.1)
    ] = Limits.stall_seconds,
    drain_seconds: Annotated[
        float, _option("drain-seconds", "For accepted work to finish after SIGTERM.", min=0)
    ] = Limits.drain_seconds,
) -> None:
    """Serve predictions over REST and WebSocket. FOREACT_API_KEY, if set, is the key."""
    # numpy would start a spinning thread for every core of the host, and never needs one here.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    from foreact.server import access, process

    limits = Limits(
        max_streams=max_streams,
        max_followers=max_followers,
        max_state_mb=max_state_mb,
        max_queue=max_queue,
        max_body_mb=max_body_mb,
        max_record_mb=max_record_mb,
        idle_seconds=idle_seconds,
        transfer_seconds=transfer_seconds,
        stall_seconds=stall_seconds,
        drain_seconds=drain_seconds,
    )
    sites = [site for listed in allow_host or () for site in listed.split(",")]
    process.serve(
        Settings(
            paths=tuple(paths or ()),
            host=host,
            port=port,
            device=device,
            backend=backend,
            threads=threads,
            record=record,
            mqtt=mqtt,
            allow_hosts=frozenset(map(access.hostname, sites)) - {""},
            key=os.environ.get("FOREACT_API_KEY", "").strip() or None,
            no_auth=no_auth,
            limits=limits,
        )
    )
