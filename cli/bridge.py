"""`foreact bridge`."""

from contextlib import suppress
from typing import Annotated

import typer

from foreact.cli.option_groups import with_option_groups
from foreact.cli.predict import DEFAULT_URL, ModelName, Timeout, Url
from foreact.cli.question_options import QuestionOptions

DEFAULT_HORIZON = 30.0

app = typer.Typer()


@app.command()
@with_option_groups
def bridge(
    mqtt: Annotated[
        str, typer.Option(metavar="URL", envvar="FOREACT_MQTT", help="Like mqtt://HOST:1883.")
    ],
    asking: QuestionOptions,
    url: Url = DEFAULT_URL,
    model: ModelName = None,
    fps: Annotated[
        float | None, typer.Option(help="Frames a second. Leave it out for uneven times.")
    ] = None,
    max_gap: Annotated[
        float | None, typer.Option(metavar="S", help="A longer gap begins a new activity.")
    ] = None,
    timeout: Timeout = 30,
) -> None:
    """Turn MQTT messages on foreact/ID/frames into streams. A key is read from FOREACT_API_KEY."""
    import asyncio
    import logging
    import os
    import signal

    from foreact.clients import AsyncClient
    from foreact.clients.bridge import Bridge, patiently
    from foreact.core.errors import parse
    from foreact.core.input.intake import Intake
    from foreact.core.mqtt import Broker
    from foreact.core.question import Question

    async def run() -> None:
        broker, key = Broker(mqtt), os.environ.get("FOREACT_API_KEY")
        async with AsyncClient(url, key=key, timeout=timeout) as client:
            # Mistakes in the options end the command now, and not each stream later.
            info = await patiently(lambda: client.info(model))
            question = asking.fields(info.index)
            if not question.keys() & {"horizon", "output", "actions", "groups", "watch"}:
                question["horizon"] = min(DEFAULT_HORIZON, info.max_horizon)
            info.check(parse(Question, question))
            Intake.start(info, fps=fps, offset=0, max_gap=max_gap)
            await Bridge(
                broker, client, model=model, fps=fps, max_gap=max_gap, question=question
            ).run()

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    # The default loop on Windows cannot watch the broker's socket.
    with (
        asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner,
        suppress(KeyboardInterrupt),
    ):
        runner.run(run())
