"""When two predictions are the same answer."""

import pytest

TOLERANCE = 1e-4


def assert_same(found, expected, *, observed=True):
    """Probabilities agree within the invariant's tolerance. Ask for every action, so that the
    order of near ties does not matter."""
    if observed:
        assert found.observed == pytest.approx(expected.observed)
    assert _numbers(found) == pytest.approx(_numbers(expected), abs=TOLERANCE)


def _numbers(prediction):
    numbers = {"current": prediction.current.probability}
    for moment in prediction.at or ():
        numbers |= {(moment.horizon, guess.action): guess.probability for guess in moment.actions}
    for onset in prediction.set or ():
        numbers |= {onset.action: onset.probability, (onset.action, "start"): onset.start / 100}
    for span in prediction.timeline or ():
        numbers[span.action, span.start, span.end] = span.probability
    return numbers
