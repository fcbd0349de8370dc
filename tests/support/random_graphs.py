"""Random expression graphs over every kind of primitive."""

import math

import numpy as np

from ppl_core import ops
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import constant

UNARY = [
    ops.negative,
    ops.absolute,
    ops.tanh,
    ops.sigmoid,
    ops.softplus,
    ops.sin,
    lambda x: x * x,
    lambda x: ops.exp(ops.tanh(x)),
    lambda x: ops.log(x * x + 0.3),
    lambda x: ops.sqrt(x * x + 1.0),
    lambda x: ops.log1p(-ops.sigmoid(3.0 * ops.tanh(x))),
    lambda x: ops.where(ops.greater(x, 0.01), ops.log(x), x),
    lambda x: ops.minimum(ops.maximum(x, -0.61), 0.83),
]
BINARY = [
    ops.add,
    ops.add,
    ops.subtract,
    ops.multiply,
    ops.multiply,
    ops.logaddexp,
    lambda a, b: a / (b * b + 0.5),
    lambda a, b: ops.maximum(a, b + 0.0123),
    lambda a, b: ops.where(ops.less(a, b + 0.0123), a * b, b),
]
MAX_SIZE = 6000


class RandomGraph:
    """Grows a pool of expressions on the given leaves, by random steps."""

    def __init__(self, seed, lengths):
        self.rng = np.random.default_rng(seed)
        self.lengths = lengths
        self.pool = []

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def length(self):
        return int(self.pick(self.lengths))

    def shape(self):
        return tuple(self.length() for _ in range(self.pick([0, 1, 1, 1, 2, 2, 3])))

    def data(self, shape):
        kind = self.rng.integers(3)
        return constant(self.rng.normal(size=shape) if kind else self.rng.integers(-1, 2, shape))

    def recent(self):
        return self.pool[-min(int(self.rng.geometric(0.4)), len(self.pool))]

    def partner(self, x):
        """Something that broadcasts with x."""
        for y in self.rng.permutation(len(self.pool)) if self.rng.random() < 0.7 else ():
            y = self.pool[y]
            for candidate in (y, ops.insert_axes(y, y.ndim)):
                pairs = zip(x.shape[::-1], candidate.shape[::-1], strict=False)
                if candidate.ndim <= 3 and all(a == b or 1 in (a, b) for a, b in pairs):
                    return candidate
        return self.data([n if self.rng.random() < 0.8 else 1 for n in x.shape])

    def unary(self, x, axis):
        return self.pick(UNARY)(x)

    def binary(self, x, axis):
        return self.pick(BINARY)(*[x, self.partner(x)][:: self.pick([1, -1])])

    def reduce(self, x, axis):
        axes = self.pick([[axis], [axis], None, [0, axis]])
        axes = axes and sorted(set(axes))
        if not x.static_size:
            return ops.sum(x, axes)
        shifted_product = lambda x, axes: ops.prod(1.0 + 0.01 * ops.tanh(x), axes)  # noqa: E731
        return self.pick([ops.sum, ops.sum, ops.max, ops.min, ops.logsumexp, shifted_product])(
            x, axes
        )

    def rearrange(self, x, axis):
        order = [int(a) for a in self.rng.permutation(x.ndim)]
        if x.ndim < 3:
            order.insert(self.rng.integers(x.ndim + 1), None)
        return ops.rearrange(x, order)

    def reshape(self, x, axis):
        return ops.reshape(x, self.pick([[x.static_size], x.shape[::-1]]))

    def broadcast(self, x, axis):
        return ops.broadcast_to(x, [self.length() if n == 1 else n for n in (1, *x.shape)][-3:])

    def slice(self, x, axis):
        n = x.shape[axis]
        cut = slice(self.pick([None, 0, 1, 2]), self.pick([None, -1]), self.pick([1, 1, 2, -1]))
        kept = range(n)[cut]
        return ops.slice_axis(x, axis, kept[0] if kept else 0, len(kept), kept.step)

    def concatenate(self, x, axis):
        other = self.data([self.length() if a == axis else n for a, n in enumerate(x.shape)])
        pieces = [x, self.pick([other, self.unary(x, axis)]), other][: self.pick([2, 3])]
        return ops.concatenate([pieces[i] for i in self.rng.permutation(len(pieces))], axis)

    def indices(self, extents):
        shape = self.shape()[: self.pick([1, 1, 2])]
        shapes = [shape, [n if self.rng.random() < 0.7 else 1 for n in shape]]
        return [constant(self.rng.integers(0, n, s)) for n, s in zip(extents, shapes, strict=False)]

    def gather(self, x, axis):
        extents = x.shape[axis : axis + self.pick([1, 1, 2])]
        if 0 in extents:
            return x
        indices = self.indices(extents)
        if self.rng.random() < 0.2:  # An index that the kernel computes.
            flip = ops.less(ops.sum(self.pool[0]), 0.0123)
            indices[0] = ops.wrap_index(indices[0] - flip, extents[0])
        return ops.gather(x, indices, axis)

    def scatter(self, x, axis):
        n = max(self.length(), 1)
        return ops.scatter(x, [constant(self.rng.integers(0, n, x.shape[axis]))], [n], axis)

    def matmul(self, x, axis):
        if self.rng.random() < 0.3 and x.ndim > 1:
            return ops.matmul(x, ops.matrix_transpose(ops.tanh(x)))
        outer = [self.length()][: self.pick([0, 1])]
        if self.rng.random() < 0.5:
            return ops.matmul(x, self.data([x.shape[-1], *outer]))
        return ops.matmul(self.data([*outer, x.shape[-min(2, x.ndim)]]), x)

    def scan(self, x, axis):
        loop = ops.Loop(reverse=bool(self.rng.integers(2)))
        row = ops.gather(x, [loop.step()])
        initial = ops.as_float(self.data(row.shape)) + ops.tanh(ops.sum(self.recent()))
        state = loop.carry(0, initial)
        outside, self.pool = self.pool, [*self.pool[:2], row, state, 0.5 * state + row]
        self.grow(self.pick([0, 1, 3]), nested=True)
        update = ops.tanh(0.5 * state + row + 0.3 * ops.sin(self.mean(self.pool[-1])))
        self.pool = outside
        return loop.run(x.shape[0], [initial], [update])[0]

    @staticmethod
    def mean(x):
        return ops.sum(x) / max(x.static_size, 1)

    def grow(self, steps, nested=False):
        any_rank = [self.unary] * 3 + [self.binary] * 6 + [self.rearrange, self.broadcast]
        with_axes = [self.reduce] * 3 + [self.slice, self.gather] * 2 + [self.matmul] * 2
        with_axes += [self.reshape, self.concatenate, self.scatter, self.scan]
        for _ in range(steps):
            x = ops.as_float(self.recent())
            step = self.pick(any_rank + with_axes * bool(x.ndim))
            node = step(x, int(self.rng.integers(max(x.ndim, 1))))
            if node.ndim <= 3 and node.static_size <= MAX_SIZE // (30 if nested else 1):
                self.pool.append(node)

    def small_shape(self):
        while math.prod(shape := self.shape()) > MAX_SIZE:
            pass
        return shape

    def cost(self, outputs):
        """A scalar that every element of `outputs` affects, with a bounded slope."""
        return sum(ops.sum(ops.sin(x) * constant(self.rng.normal(size=x.shape))) for x in outputs)


def slope_along(cost, point, directions):
    """Central differences at two step sizes: the estimate, and how far it can be trusted."""

    def at(step):
        moved = {
            x: value + step * d for (x, value), d in zip(point.items(), directions, strict=True)
        }
        return evaluate([cost], moved)[0]

    coarse, fine = ((at(h) - at(-h)) / (2 * h) for h in (1e-6, 1e-7))
    return fine, abs(coarse - fine)
