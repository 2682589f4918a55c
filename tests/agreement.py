"""Whether two predictions say the same."""

import pytest


def assert_same(found, expected):
    """Equal, with probabilities and times within 1e-4. Either may be None, or a list of them."""
    assert _flat(found) == pytest.approx(_flat(expected), abs=1e-4)


def _flat(value):
    if hasattr(value, "__dataclass_fields__"):
        value = value.fields() if hasattr(value, "fields") else vars(value)
    if isinstance(value, dict):
        value = sorted(value.items())
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _flat(item)]
    return [value]
