"""`POST /steps`: a file that the page was given, read as `foreact predict` reads it."""

import asyncio
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import orjson
from starlette.requests import Request

from foreact.core.errors import ForeactError
from foreact.core.protocol import FileOptions
from foreact.server.bodies import Body
from foreact.server.failures import busy
from foreact.server.replica import Replica
from foreact.server.upload import Upload

READ_SECONDS = 60
MAX_FILES = 8

_PLAY_IT = "`foreact stream` plays a file of any size"


class FileReader:
    """One file at a time, in another process: reading holds the interpreter, and can take far
    more memory than the file."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._turn, self._files = asyncio.Lock(), 0

    async def steps(self, options: FileOptions, request: Request) -> bytes:
        with Upload(self._replica, _PLAY_IT) as upload:
            body = await upload.read(int(request.headers.get("content-length", 0)), request.receive)
            model = self._replica.catalog.find(options.model).entry
            order = orjson.dumps({"model": model, "options": options.model_dump()})
            if self._files >= MAX_FILES:
                raise busy(f"{self._files} files are waiting to be read")
            self._files += 1
            try:
                async with self._turn:
                    return await asyncio.to_thread(_read, options.name, body, order)
            finally:
                self._files -= 1


def _read(name: str, body: Body, order: bytes) -> bytes:
    suffix = re.search(r"\.[A-Za-z0-9]{1,8}\Z|\Z", name)
    assert suffix is not None
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, f"upload{suffix[0]}")
        file.write_bytes(body)
        command = [sys.executable, "-P", "-m", "foreact.server.file_steps", str(file)]
        try:
            done = subprocess.run(command, input=order, capture_output=True, timeout=READ_SECONDS)
        except subprocess.TimeoutExpired:
            raise ForeactError(
                f"expected a file that can be read in {READ_SECONDS} s; {_PLAY_IT}",
                code="too_large",
            ) from None
    if done.returncode:
        raise RuntimeError(done.stderr.decode(errors="replace"))
    if done.stdout.startswith(b'{"error"'):
        raise ForeactError(**orjson.loads(done.stdout)["error"])
    return done.stdout
