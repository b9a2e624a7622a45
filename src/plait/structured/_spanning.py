"""The best dependency tree for a matrix of arc scores, by the algorithm of Chu and Liu (1965) and Edmonds (1967)."""

import numpy as np
from numpy.typing import NDArray

from plait._arrays import Array


def best_tree(scores: Array, single_root: bool) -> list[int]:
    """Each word's head, in the tree whose arcs have the highest sum.

    `scores` is `[words, 1 + words]`: a row for each dependent, and a column for the root and then for each head.
    """
    heads: list[int] = scores.argmax(axis=1).tolist()
    if (heads.count(0) == 1 or not single_root) and reaches_root(heads):
        return heads
    arcs = np.zeros((len(heads) + 1, len(heads) + 1))
    arcs[1:] = np.nan_to_num(scores, nan=0, posinf=1e6, neginf=0)
    arcs[1:][scores == -np.inf] = arcs.min() - _more_than_any_gain(arcs)
    heads = _arborescence(arcs.copy())
    if single_root and heads.count(0) > 1:
        # Every tree has an arc from the root. If each costs more than any tree could gain, the best has only one.
        arcs[:, 0] -= _more_than_any_gain(arcs)
        heads = _arborescence(arcs)
    return heads


def reaches_root(heads: list[int]) -> bool:
    """Whether every word does, by way of its heads."""
    rooted = {0}
    for word in range(1, len(heads) + 1):
        path = set()
        while word not in rooted:
            if word in path:
                return False
            path.add(word)
            word = heads[word - 1]
        rooted |= path
    return True


def _more_than_any_gain(arcs: NDArray[np.float64]) -> float:
    return float(1 + len(arcs) * np.ptp(arcs))


def _arborescence(arcs: NDArray[np.float64]) -> list[int]:
    """The best tree with any number of roots, in quadratic time. It overwrites `arcs[dependent, head]`.

    Each node takes its best head. A cycle is contracted to one node, which takes over the row of its first member and
    scores each head by what is gained in breaking the cycle for it. At the end, the cycles are opened again.
    """
    count = len(arcs)
    np.fill_diagonal(arcs, -np.inf)
    heads = arcs.argmax(axis=1).tolist()  # For each node, a word; `node_of` says which node now holds that word.
    node_of = np.arange(count)
    rooted = {0}
    contractions = []
    for start in range(1, count):
        path: dict[int, None] = {}  # An ordered set.
        node = int(node_of[start])
        while node not in rooted:
            if node not in path:
                path[node] = None
                node = int(node_of[heads[node]])
                continue
            cycle = [path.popitem()[0]]
            while cycle[-1] != node:
                cycle.append(path.popitem()[0])
            own_heads = [heads[member] for member in cycle]
            gains = arcs[cycle] - arcs[cycle, own_heads][:, None]
            contractions.append((node, cycle, own_heads, gains.argmax(axis=0).astype(np.int32)))
            renamed = np.arange(count)
            renamed[cycle] = node
            node_of = renamed[node_of]
            arcs[node] = np.where(node_of == node, -np.inf, gains.max(axis=0))
            heads[node] = int(arcs[node].argmax())
        rooted.update(path)

    for node, cycle, own_heads, best_member in reversed(contractions):
        head = heads[node]
        own_heads[best_member[head]] = head
        for member, own_head in zip(cycle, own_heads, strict=True):
            heads[member] = own_head
    return list(heads[1:])
