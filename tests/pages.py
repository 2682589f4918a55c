"""Runs a Markdown page's own commands, so that the docs cannot drift from the product."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parent.parent
_BLOCK = re.compile(r"^(<!-- not run -->\n+)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_BOUNDARY = "\x1e"


def blocks(page, language="sh"):
    """The page's fenced blocks in `language`, less those after a `<!-- not run -->` line."""
    found = _BLOCK.findall((ROOT / page).read_text("utf-8"))
    return [text for skipped, kind, text in found if kind == language and not skipped]


def run(commands, folder, *, env=None, timeout=300):
    """What each of `commands` printed. They share one shell, and what they start ends with it."""
    script = "set -eo pipefail\n" + f"printf '{_BOUNDARY}'\n".join(commands)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    # Files, because a server left in the background would hold a pipe open.
    with tempfile.TemporaryFile("a+") as output, tempfile.TemporaryFile("a+") as errors:
        shell = subprocess.Popen(
            ["bash", "-c", script],
            cwd=folder,
            env={**os.environ, "PATH": path, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
        try:
            status = shell.wait(timeout)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        output.seek(0)
        errors.seek(0)
        printed = output.read().split(_BOUNDARY)
        assert status == 0, f"{commands[len(printed) - 1]}\n{printed[-1]}\n{errors.read()}"
        return printed
