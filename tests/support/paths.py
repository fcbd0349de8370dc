"""Every path through a small trellis, one by one."""

import itertools

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax


def all_paths(start, edges, nodes):
    """Return the paths of one series, and the log of each one's weight."""
    steps, states = nodes.shape
    paths = np.array(list(itertools.product(range(states), repeat=steps)))
    times, edges = (
        np.arange(steps),
        np.broadcast_to(log_softmax(edges, -1), (steps, states, states)),
    )
    moves = edges[times[1:], paths[:, :-1], paths[:, 1:]].sum(1)
    return paths, start[paths[:, 0]] + moves + nodes[times, paths].sum(1)


def enumerated(start, edges, nodes):
    """Return the log of the total weight, and its derivatives in the nodes and the edges."""
    paths, weights = all_paths(start, edges, nodes)
    total = logsumexp(weights)
    shares, visits = np.exp(weights - total), np.eye(nodes.shape[1])[paths]
    of_edges = np.zeros((len(nodes), *edges.shape[-2:]))
    of_edges[1:] = np.einsum("p,pti,ptj->tij", shares, visits[:, :-1], visits[:, 1:])
    of_edges -= of_edges.sum(-1, keepdims=True) * softmax(edges, -1)
    of_edges = of_edges if len(edges) > 1 else of_edges.sum(0, keepdims=True)
    return total, np.einsum("p,ptk->tk", shares, visits), of_edges
