"""When two predictions are the same answer."""

import pytest

TOLERANCE = 1e-4


def assert_same(found, expected):
    """Equal, with numbers within the invariant's tolerance, which for a time is a share of it.
    Either may be a `Prediction`, its form on the wire, None, or a list of them."""
    assert _flat(found) == pytest.approx(_flat(expected), abs=TOLERANCE, rel=TOLERANCE)


def _flat(value):
    if hasattr(value, "__dataclass_fields__"):
        value = value.fields() if hasattr(value, "fields") else vars(value)
    if isinstance(value, dict):
        value = sorted(item for item in value.items() if item[0] not in ("type", "frames"))
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _flat(item)]
    return [value]
