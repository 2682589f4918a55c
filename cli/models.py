"""`foreact publish` and `rollback`."""

from pathlib import Path
from typing import Annotated

import typer

from foreact.core.display import say

app = typer.Typer()

Models = Annotated[Path, typer.Option("--models", metavar="DIR", help="The models folder.")]
Name = Annotated[str, typer.Option("--name", metavar="NAME", help="The name that clients ask for.")]


@app.command()
def publish(
    bundle: Annotated[str, typer.Argument(help="A bundle, or the name of an embedded one.")],
    models: Models,
    name: Name,
) -> None:
    """Make a bundle the current version of a name. Running servers pick it up."""
    from foreact.core.store import publishing
    from foreact.runtime.model import locate

    manifest = publishing.publish(locate(bundle), models, name)
    say(f"{name} is now version {manifest.version}")


@app.command()
def rollback(models: Models, name: Name) -> None:
    """Withdraw the current version of a name, and serve the one before it."""
    from foreact.core.store import publishing

    manifest = publishing.rollback(models, name)
    say(f"{name} is back at version {manifest.version}")
