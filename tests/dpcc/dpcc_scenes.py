"""Small synthetic scans."""

import numpy as np

from pcctool.ops.neighbours import nearest


def hills(count, seed=0):
    """A wavy, slightly noisy surface that is three times as dense at one end as at the other."""
    rng = np.random.default_rng(seed)
    x, y = (np.sqrt(1 + 8 * rng.random(count)) - 1) / 2, rng.random(count)
    return np.column_stack([x, y, 0.15 * np.sin(7 * x) * np.cos(5 * y) + rng.normal(0, 0.0005, count)])


def d1(a, b):
    return max(np.sqrt(np.mean(nearest(p, q)[0] ** 2)) for p, q in ((a, b), (b, a)))
