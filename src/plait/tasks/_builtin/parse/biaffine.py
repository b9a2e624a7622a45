"""The graph-based parser of Dozat and Manning (2017): score every pair of words, and take the best tree."""

from typing import Any

import numpy as np

import plait
from plait import Tensor, nn
from plait.structured import MatrixTree
from plait.tasks._builtin.parse.losses import known_cross_entropy
from plait.tasks._builtin.parse.relations import Arcs, Parsed, Relations

_FARTHEST = 16  # Heads that are farther off count as this far.


class BiaffineParser(nn.Module):
    """A word has one vector as a dependent and another as a head. It also says how far off it expects its head."""

    def __init__(self, input_size: int, size: int, dropout: float, relations: Relations) -> None:
        self.relations, self.size = relations, size
        relation_size = (size + 1) // 2  # The rest of a word's vector, which is for the relation.
        self.as_dependent = nn.Linear(input_size, size + relation_size)
        self.as_head = nn.Linear(input_size, size + relation_size)
        self.root = plait.Parameter(np.full((1, size + relation_size), 0.1))
        self.dropout = nn.Dropout(dropout)
        self.arc = nn.Biaffine(size, size)
        self.distance = nn.Linear(size, 2 * _FARTHEST + 1)
        # An MLP labels as well as a biaffine map for each relation does, for much less arithmetic.
        self.relation = nn.MLP([3 * relation_size, size, len(relations.names)], dropout=dropout / 3)

    def loss(self, states: Tensor, gold: Arcs, smoothing: float) -> Tensor:
        arcs, dependents, heads = self._score_arcs(states, list(range(len(states))))
        relations = self._score_relations(dependents, heads, [max(head, 0) for head in gold.heads])
        return known_cross_entropy(arcs, gold.heads, 0) + known_cross_entropy(relations, gold.relations, smoothing)

    def parse(self, states: Tensor, with_confidence: bool = False) -> Parsed:
        """It asks for values, so parse many sentences under `plait.map`."""
        arcs, dependents, heads = self._score_arcs(states, list(range(len(states))))
        tree = MatrixTree(arcs).argmax()
        logits = self._score_relations(dependents, heads, tree)
        relations, rows = self.relations.best(logits.numpy(), [head == 0 for head in tree]), range(len(tree))
        if not with_confidence:
            return Parsed(tree, relations, ())
        of_heads, of_relations = MatrixTree(arcs).marginals(), plait.softmax(logits)
        return Parsed(
            tree, relations, (of_heads.numpy()[rows, tree] * of_relations.numpy()[rows, relations]).clip(0, 1).tolist()
        )

    @plait.block
    def _score_arcs(self, states: Tensor, positions: Any) -> tuple[Tensor, ...]:
        """`[words, 1 + words]`, and the vectors of the dependents and the heads from which relations are scored."""
        dependents = self.dropout(plait.relu(self.as_dependent(states)))
        heads = self.dropout(plait.concat([self.root, plait.relu(self.as_head(states))]))
        arcs = self.arc(dependents[:, : self.size], heads[:, : self.size])

        rows = positions[:, None]
        offsets = plait.minimum(plait.maximum(positions - rows, -_FARTHEST), _FARTHEST)
        by_distance = self.distance(dependents[:, : self.size])[rows, offsets + _FARTHEST]
        arcs += plait.concat([plait.zeros(arcs.shape[0], 1), by_distance], axis=1)
        return arcs, dependents[:, self.size :], heads[:, self.size :]

    @plait.block
    def _score_relations(self, dependents: Tensor, heads: Tensor, tree: list[int]) -> Tensor:
        heads = heads[tree]
        return self.relation(plait.concat([dependents, heads, dependents * heads], axis=1))
