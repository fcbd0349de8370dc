"""Python loops over tensors. Each takes NumPy or `ppl.math`, three numbers and a long vector."""

import numpy as np


def data(count):
    """It has zeros, ones and repeats, which make some turns share nodes or simplify."""
    return np.round(np.random.default_rng(0).normal(size=count), 1) / 2


def put(m, array, key, value, adds=False):
    if m is not np:
        return (m.inc_subtensor if adds else m.set_subtensor)(array[key], value)
    array = array.copy()
    array[key] = value + (array[key] if adds else 0)
    return array


def listed(m, p, z):
    x, path = 0.0, []
    for t, u in enumerate(data(len(z))):
        x = p[0] * x + p[1] * u + z[t]
        path.append(x)
    return m.stack(path)


def last_only(m, p, z):
    x = p[2]
    for u in data(len(z)):
        x = m.tanh(p[0] * x + u) + p[1]
    return x


def epidemic(m, p, z):
    s, i, r, rows = 0.99, p[2] / 10, 0.0, []
    for t in range(len(z)):
        caught, cured = p[0] * s * i, p[1] * i / 4
        s, i, r = s - caught, i + caught - cured, r + cured
        if t % 3 == 0:
            rows.append(m.stack([s, i, r]))
    return m.stack(rows, axis=1)


def seasons(m, p, z):
    level, season, errors = p[2], [z[0], z[1], z[2], z[3]], []
    for u in data(len(z)):
        errors.append(u - level - season[-4])
        level = level + p[0] * errors[-1] / 2
        season.append(season[-4] + p[1] * errors[-1] / 2)
    return m.stack(errors)


def forward_algorithm(m, p, z):
    move = m.stack([m.stack([p[0], 1 - p[0]]), m.stack([1 - p[1], p[1]])])
    belief, total = np.array([0.5, 0.5]), 0.0
    for u in data(len(z)):
        belief = (belief @ move) * m.exp(-((u - z[:2]) ** 2))
        total, belief = total + m.log(belief.sum()), belief / belief.sum()
    return total


def two_regimes(m, p, z):
    x, path = p[2], []
    for t in range(len(z)):
        x = p[0] * m.sin(x) + z[t] if t < len(z) // 2 else m.cos(x * p[1]) * z[t] - p[2]
        path.append(x + (p[0] if t % 7 else m.exp(z[t])))
    return m.stack(path)


def learning(m, p, z):
    values, chosen = m.zeros(2) + p[2], []
    for u in data(len(z)):
        arm = int(u > 0)
        chosen.append(values[arm] - values[1 - arm])
        values = put(m, values, arm, p[0] * (u - values[arm]), adds=True)
    return m.stack(chosen)


def scored_subjects(m, p, z):
    values, score = z[:40], 0.0
    for rewards in data(40 * len(z)).reshape(-1, 40):
        score = score - m.log1p(m.exp(p[1] * values * rewards))
        values = values + p[0] * (rewards - values)
    return score


def filled(m, p, z):
    path = m.zeros(len(z))
    for t, u in enumerate(data(len(z))[1:], 1):
        path = put(m, path, t, p[0] * path[t - 1] + p[1] * u + z[t])
    return path


def filled_apart(m, p, z):
    path = z * 2
    for t, u in enumerate(data(len(z))[3:], 2):
        path = put(m, path, t, m.exp(p[0] * u) + p[1])
    return path


def filled_from_windows(m, p, z):
    path = z
    for t in range(3, len(z)):
        path = put(m, path, t, m.tanh(path[t - 3 : t] @ p), adds=True)
    return path


def filled_matrix(m, p, z):
    path = m.ones((2, len(z)))
    for t in reversed(range(len(z) - 1)):
        path = put(m, path, (slice(None), t), path[::-1, t + 1] * p[:2])
        path = put(m, path, (0, t), path[1, t] * p[2] + z[t])
    return path


def filled_from_all(m, p, z):
    path = z
    for t in range(len(z)):
        path = put(m, path, t, p[0] * path.mean() + p[1])
    return path


LOOPS = [
    *(listed, last_only, epidemic, seasons, forward_algorithm, two_regimes, learning),
    *(scored_subjects, filled, filled_apart, filled_from_windows, filled_matrix, filled_from_all),
]
