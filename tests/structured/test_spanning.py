import itertools

import numpy as np
import pytest

from fixtures.treebank import is_tree
from plait.structured import MatrixTree


@pytest.mark.parametrize("words", range(1, 7))
def test_the_spanning_tree_is_the_best_of_all_with_one_root(words):
    trees = np.array([heads for heads in itertools.product(range(words + 1), repeat=words) if is_tree(heads)])
    for seed in range(200):
        scores = np.random.default_rng(seed).normal(size=(words, words + 1)).round(seed % 3)  # Rounding makes ties.
        scores[:, 0] += seed % 4  # Every word is tempted to be the root.
        heads = MatrixTree(scores).argmax()
        assert is_tree(heads)
        best = scores[range(words), trees].sum(axis=1).max()
        assert scores[range(words), heads].sum() == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("kind", ["random", "even", "nan", "nested"])
def test_any_scores_give_a_tree(kind):
    positions = np.arange(1201)
    scores = {
        "random": np.random.default_rng(0).normal(size=(1200, 1201)),
        "even": np.zeros((1200, 1201)),
        "nan": np.full((1200, 1201), np.nan),
        "nested": -np.maximum(positions[1:, None], positions) - 5000.0 * (positions == 0),  # A cycle in each cycle.
    }[kind]
    assert is_tree(MatrixTree(scores).argmax())
