"""What commands print on standard output."""

import json
from collections.abc import Iterable, Sequence

from foreact.core.display import text_table


def print_json(value: object) -> None:
    """In ASCII, which is valid whatever the encoding of the pipe."""
    import orjson

    simple = orjson.loads(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY))
    print(json.dumps(simple, separators=(",", ":")), flush=True)


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    print(text_table(header, rows))
