"""When two predictions are the same answer."""

import math

import pytest

TOLERANCE = 1e-4


def assert_same(found, expected):
    """Equal, with numbers within the invariant's tolerance. Either may be a `Prediction`, its form
    on the wire, None, or a list of them."""
    assert _flat(found) == pytest.approx(_flat(expected), abs=TOLERANCE)


def _flat(value):
    if hasattr(value, "__dataclass_fields__"):
        value = value.fields() if hasattr(value, "fields") else vars(value)
    if isinstance(value, dict):
        if isinstance(value.get("seconds"), list):
            # A quantile is read off a curve on a log scale of time, and is as exact as that scale.
            value = value | {"seconds": [time and math.log1p(time) for time in value["seconds"]]}
        value = sorted(item for item in value.items() if item[0] not in ("type", "frames"))
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _flat(item)]
    return [value]
