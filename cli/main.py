"""The entry point. Commands import their work when they run, so that `--help` is instant."""

import io
import sys
from typing import Annotated

import typer

import foreact
from foreact.cli import bridge, data, evaluate, extract, models, predict, retrain, serve, train
from foreact.core.display import say

app = typer.Typer(
    help="Online action anticipation: what will this person be doing in t seconds?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (serve, predict, bridge, train, evaluate, data, extract, models, retrain):
    app.add_typer(commands.app)

_EXTRAS = {
    "train": {"torch", "onnx", "onnxscript", "safetensors", "scipy", "tensorboardX", "jinja2"}
    | {"onnx_ir", "python_calamine"},
    "camera": {"av"},
    "video": {"huggingface_hub", "transformers", "PIL"},
}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"foreact {foreact.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # An action's name may not fit a pipe's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except ModuleNotFoundError as error:
        extra = next((name for name, modules in _EXTRAS.items() if error.name in modules), None)
        if extra is None:
            raise
        _fail(f"this needs the [{extra}] extra: in a checkout, run pip install '.[{extra}]'")
    except Exception as error:
        from foreact.core.errors import ForeactError

        if not isinstance(error, ForeactError | OSError):
            raise
        _fail(str(error))


def _fail(message: str) -> None:
    say(f"error: {message}")
    sys.exit(1)
