"""The incomplete gamma and beta functions and their slopes, by mpmath, for shapes of any size."""

import functools

import mpmath as mp

DIGITS = 60
LARGE_SHAPE = 1000  # from here on mpmath's series are slow, and quadrature is easy


def _slopes(log_tails, shapes):
    """Central differences of both tails, in each shape."""
    for which, shape in enumerate(shapes):
        step = shape * mp.mpf(10) ** -20
        up, down = (
            log_tails(*shapes[:which], shape + h, *shapes[which + 1 :]) for h in (step, -step)
        )
        yield [(u - d) / (2 * step) for u, d in zip(up, down, strict=True)]


def _both_tails(log_near, near_is_lower):
    other = mp.log1p(-mp.exp(log_near))
    return (log_near, other) if near_is_lower else (other, log_near)


def _integrate_away(log_density, start, slope, curvature):
    """The log of a bell's integral from `start` away from its peak."""
    scale = (-1 if slope > 0 else 1) / (abs(slope) + mp.sqrt(curvature))
    height = log_density(start)
    area = mp.fsum(w * mp.exp(log_density(start + scale * s) - height) for s, w in _rule())
    return height + mp.log(area * abs(scale))


@functools.cache
def _rule():
    nodes, weights = mp.mp.gauss_quadrature(24, "legendre")
    return [
        ((low + high + (high - low) * node) / 2, (high - low) * weight / 2)
        for low, high in ((0, 5), (5, 20), (20, 70))
        for node, weight in zip(nodes, weights, strict=True)
    ]


@mp.workdps(DIGITS)
def gamma_tails(a, x):
    """Rows: the log, its slope in a, and its slope in x. Columns: the lower and the upper tail."""
    a, x = mp.mpf(a), mp.mpf(x)
    large, lower = a >= LARGE_SHAPE, x < a + 1

    def log_tails(shape):
        constant = mp.loggamma(shape)
        if large:
            near = _integrate_away(lambda u: shape * u - mp.exp(u), mp.log(x), a - x, x)
            return _both_tails(near - constant, a > x)
        near = mp.gammainc(shape, 0, x) if lower else mp.gammainc(shape, x)
        return _both_tails(mp.log(near) - constant, lower)

    logs = log_tails(a)
    log_density = (a - 1) * mp.log(x) - x - mp.loggamma(a)
    in_x = [mp.exp(log_density - logs[0]), -mp.exp(log_density - logs[1])]
    return [[float(v) for v in row] for row in (logs, *_slopes(log_tails, [a]), in_x)]


@mp.workdps(DIGITS)
def lower_beta_tail(a, b, logit):
    """The log, and its slopes in a, in b and in the logit."""
    a, b, logit = mp.mpf(a), mp.mpf(b), mp.mpf(logit)
    x, y = mp.sigmoid(logit), mp.sigmoid(-logit)
    large, lower = min(a, b) >= LARGE_SHAPE, (b + 1) * x < (a + 1) * y

    def log_bell(p, q, u):
        return p * u - (p + q) * mp.log1p(mp.exp(u))

    def log_beta(p, q):
        return mp.loggamma(p) + mp.loggamma(q) - mp.loggamma(p + q)

    def log_tails(p, q):
        if large:
            slope = a * y - b * x
            near = _integrate_away(lambda u: log_bell(p, q, u), logit, slope, (a + b) * x * y)
            return _both_tails(near - log_beta(p, q), slope > 0)
        own, z = (p, x) if lower else (q, y)
        series = mp.hyp2f1(p + q, 1, own + 1, z, maxterms=10**5) / own
        return _both_tails(log_bell(p, q, logit) + mp.log(series) - log_beta(p, q), lower)

    log = log_tails(a, b)[0]
    in_logit = mp.exp(log_bell(a, b, logit) - log_beta(a, b) - log)
    return [float(v) for v in (log, *(row[0] for row in _slopes(log_tails, [a, b])), in_logit)]
