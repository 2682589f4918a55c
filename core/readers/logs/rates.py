"""A log's rate, from times that jitter, come in bursts, were rounded, or have holes."""

import numpy as np

from foreact.core.input.timestamps import Times

JUDGED_ROWS = 100_000
BINS_A_ROW, BINS = 8, 1 << 17
HOLE = 5
"""A gap this many times the usual one says nothing about the rate."""


def find_rate(times: Times) -> tuple[float, float, float]:
    """Frames a second, the time of frame 0, and rows a second. `times` rise from about 0.

    The two rates differ where rows were lost.
    """
    head = times[:JUDGED_ROWS]
    window = min(max(len(head) // 4, 1), 256)
    pace = np.median(head[window:] - head[:-window]) / window or np.ptp(head) / len(head)
    bursts = np.flatnonzero(
        np.diff(head, prepend=-np.inf) > min(pace / 10, np.diff(head).max() / 2)
    )
    gaps = np.diff(head[bursts])
    usual = float(np.quantile(gaps, 0.5, method="lower"))
    kept = gaps < HOLE * usual
    mean = float(np.diff(bursts)[kept].sum() / gaps[kept].sum())
    if usual * mean < 1.3 and (grid := _grid(times, usual)):
        return *grid, mean
    # Where packets or a coarse clock's ticks come evenly, any longer gap is a hole.
    if usual * mean >= 1.3 and (even := np.abs(gaps / usual - 1) < 0.2).mean() > 0.75:
        mean = float(np.diff(bursts)[even].sum() / gaps[even].sum())
    return float(f"{mean:.3g}"), 0.0, mean


def _grid(times: Times, usual: float) -> tuple[float, float] | None:
    """The rate and origin of the even grid that the times lie near, if there is one."""
    reach = usual * BINS / BINS_A_ROW / 8
    head = times[: times.searchsorted(times[0] + reach)]
    beats = np.bincount(np.rint((head - head[0]) / usual * BINS_A_ROW).astype(int))
    low, high = (round(share * BINS / BINS_A_ROW) for share in (0.75, 1.3))
    strength = np.abs(np.fft.rfft(beats, BINS)[low:high])
    if strength.max() < len(head) / 6:
        return None
    fps = float(low + strength.argmax()) * BINS_A_ROW / BINS / usual
    origin = float(np.angle(np.exp(2j * np.pi * fps * head).sum())) / (2 * np.pi * fps)
    # A line through more and more of the log keeps a small error from growing to a whole frame.
    stop = len(head)
    while stop < 4 * len(times):
        some = times[: stop : 1 + stop // 4096]
        numbers = np.rint((some - origin) * fps)
        if np.ptp(numbers):
            period, origin = np.polyfit(numbers, some, 1).tolist()
            fps = 1 / period
        stop *= 4
    rounded = (float(f"{fps:.{digits}g}") for digits in range(1, 18))
    plain = next(each for each in rounded if abs(each - fps) < min(0.1 / times[-1], fps / 500))
    return plain, origin
