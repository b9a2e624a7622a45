"""The best dependency tree for a matrix of arc scores, by the algorithm of Chu and Liu (1965) and Edmonds (1967)."""

import numpy as np
from numpy.typing import NDArray

from plait._arrays import Array
from plait.formats._conllu import find_cycle


def best_tree(scores: Array) -> list[int]:
    """Each word's head, in the tree with one root whose arcs have the highest sum.

    `scores` is `[words, 1 + words]`: a row for each dependent, and a column for the root and then for each head.
    """
    heads: list[int] = scores.argmax(axis=1).tolist()
    if heads.count(0) == 1 and not find_cycle([0, *heads]):
        return heads
    arcs = np.zeros((len(heads) + 1, len(heads) + 1))
    arcs[1:] = np.nan_to_num(scores, nan=0, posinf=1e6, neginf=-1e6)
    heads = _arborescence(arcs.copy())
    if heads.count(0) > 1:
        # Every tree has an arc from the root. If each costs more than any tree could gain, the best has only one.
        arcs[:, 0] -= 1 + len(arcs) * np.ptp(arcs)
        heads = _arborescence(arcs)
    return heads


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
