"""Each distribution against a list of all its structures."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

import plait
from plait.structured import CKY, Eisner, LinearChain, MatrixTree, SemiMarkov

TAGS, WIDEST = 2, 3


class Family(NamedTuple):
    make: Callable
    shapes: Callable  # of the scores, for a number of words
    structures: Callable  # for a number of words
    parts: Callable  # of a structure: for each tensor of scores, a list of indices


def tag_parts(tags, placed=False):
    pairs = [(place, *pair)[not placed :] for place, pair in enumerate(itertools.pairwise(tags))]
    return list(enumerate(tags)), pairs, [tags[0]], [tags[-1]]


def tag_sequences(words):
    return list(map(list, itertools.product(range(TAGS), repeat=words)))


def segmentations(words, start=0):
    if start == words:
        return [[]]
    firsts = itertools.product([start], range(start + 1, min(start + WIDEST, words) + 1), range(TAGS))
    return [[first, *rest] for first in firsts for rest in segmentations(words, first[1])]


def segment_parts(segments):
    _, *steps = tag_parts([tag for _, _, tag in segments])
    return [(start, stop - start - 1, tag) for start, stop, tag in segments], *steps


def bracketings(stop, start=0):
    below = [[]] if stop - start == 1 else []
    for split in range(start + 1, stop):
        below += [left + right for left in bracketings(split, start) for right in bracketings(stop, split)]
    return [[(start, stop), *spans] for spans in below]


def labelled_bracketings(words):
    return [
        [(*span, label) for span, label in zip(spans, labels, strict=True)]
        for spans in bracketings(words)
        for labels in tag_sequences(len(spans))
    ]


def ancestors(heads, word):
    found = [word]
    while found[-1] and len(found) <= len(heads):
        found.append(heads[found[-1] - 1])
    return found


def dependency_trees(words, projective, single_root):
    def is_wanted(heads):
        if any(ancestors(heads, word)[-1] for word in range(1, words + 1)) or (single_root and heads.count(0) > 1):
            return False
        under = [(head, k) for word, head in enumerate(heads, 1) for k in range(min(word, head) + 1, max(word, head))]
        return not projective or all(head in ancestors(heads, word) for head, word in under)

    return list(filter(is_wanted, map(list, itertools.product(range(words + 1), repeat=words))))


def dependencies(kind, single_root):
    trees = functools.partial(dependency_trees, projective=kind is Eisner, single_root=single_root)
    make = functools.partial(kind, single_root=single_root)
    return Family(make, lambda n: [(n, n + 1)], trees, lambda heads: [list(enumerate(heads))])


EDGES = (TAGS,), (TAGS,)
FAMILIES = {
    "chain": Family(LinearChain, lambda n: [(n, TAGS), (TAGS, TAGS), *EDGES], tag_sequences, tag_parts),
    "chain by place": Family(
        LinearChain, lambda n: [(n, TAGS), (n - 1, TAGS, TAGS), *EDGES], tag_sequences, lambda t: tag_parts(t, True)
    ),
    "semi-Markov": Family(
        SemiMarkov, lambda n: [(n, WIDEST, TAGS), (TAGS, TAGS), *EDGES], segmentations, segment_parts
    ),
    "CKY": Family(CKY, lambda n: [(n + 1, n + 1)], bracketings, lambda spans: [spans]),
    "labelled CKY": Family(CKY, lambda n: [(n + 1, n + 1, TAGS)], labelled_bracketings, lambda spans: [spans]),
    "Eisner": dependencies(Eisner, True),
    "Eisner with several roots": dependencies(Eisner, False),
    "matrix-tree": dependencies(MatrixTree, True),
    "matrix-tree with several roots": dependencies(MatrixTree, False),
}
each_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)


@functools.cache
def listing(family, words):
    """All the structures, and how often each uses each score: `[structures, scores]`."""
    structures, rows = family.structures(words), []
    for structure in structures:
        counts = list(map(np.zeros, family.shapes(words)))
        for count, indices in zip(counts, family.parts(structure), strict=True):
            for index in indices:
                count[index] += 1
        rows.append(flat(counts))
    return structures, np.array(rows)


def flat(arrays):
    return np.concatenate([np.ravel(array) for array in arrays])


class Case:
    """A sentence's random scores, with what enumeration says of them."""

    def __init__(self, family, words, random, scale=1, forbidden=0):
        arrays = [scale * random.standard_normal(shape, np.float32) for shape in family.shapes(words)]
        arrays = [np.where(random.random(array.shape) < forbidden, -np.inf, array) for array in arrays]
        self.inputs = [plait.tensor(array, requires_grad=True) for array in arrays]
        self.distribution = family.make(*self.inputs)
        self.structures, self.counts = listing(family, words)
        self.scores = (np.where(self.counts, flat(arrays), 0) * self.counts).sum(axis=1)
        self.log_partition = np.logaddexp.reduce(self.scores)
        self.log_probs = self.scores - self.log_partition if self.scores.max() > -np.inf else self.scores
        self.probabilities = np.exp(self.log_probs)
        self.expected_counts = self.probabilities @ self.counts

    def gradient(self):
        return flat(np.zeros(x.shape) if x.grad is None else x.grad for x in self.inputs)

    def covariance(self, values):
        """Of a function of the structures with their counts, which is the gradient of its expectation."""
        return (self.probabilities * values) @ (self.counts - self.expected_counts)


def cases(family):
    """Of ragged lengths; some with forbidden parts, so many at times that nothing is left, and some sharply peaked."""
    random = np.random.default_rng(0)
    settings = [(1, 0), (20, 0), (1, 0.1), *[(1, 0.3)] * 3, (1, 0.6), (1, 1)]
    return [Case(family, words, random, *setting) for setting in settings for words in (3, 1, 5, 2, 4)]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4, equal_nan=False)


@each_family
def test_the_log_partition_and_its_gradient(family):
    batch = cases(family)
    found = plait.stack([case.distribution.log_partition() for case in batch])
    found.backward(np.full(len(batch), 2.0))
    assert_close(found.numpy(), [case.log_partition for case in batch])
    for case in batch:
        assert_close(case.gradient(), 2 * case.expected_counts)


@each_family
def test_the_marginals_and_their_gradient(family):
    batch = cases(family)
    found = [case.distribution.marginals() for case in batch]
    weights = [np.cos(np.arange(marginals.numpy().size)).reshape(marginals.shape) for marginals in found]
    plait.concat([marginals.reshape(-1) for marginals in found]).backward(flat(weights))
    for case, marginals, weight in zip(batch, found, weights, strict=True):
        assert marginals.shape == case.inputs[0].shape
        assert_close(marginals.numpy().ravel(), case.expected_counts[: weight.size])
        assert_close(case.gradient(), case.covariance(case.counts[:, : weight.size] @ weight.ravel()))


@each_family
def test_the_entropy_and_its_gradient(family):
    batch = cases(family)[::3]
    found = plait.stack([case.distribution.entropy() for case in batch])
    found.backward(np.ones(len(batch)))
    for case, entropy in zip(batch, found.numpy(), strict=True):
        surprisals = np.where(case.probabilities > 0, -case.log_probs, 0)
        assert_close(entropy, case.probabilities @ surprisals)
        assert_close(case.gradient(), case.covariance(surprisals))


@each_family
def test_the_argmax_is_a_structure_with_the_highest_score(family):
    batch = [*cases(family), Case(family, 4, np.random.default_rng(0), scale=0)]
    for case, best in zip(batch, plait.map(lambda case: case.distribution.argmax(), batch), strict=True):
        assert_close(case.scores[case.structures.index(best)], case.scores.max())


@each_family
def test_samples_follow_the_probabilities(family):
    plait.seed(0)
    tried = (Case(family, 3, np.random.default_rng(seed), forbidden=0.1) for seed in itertools.count())
    case, draws = next(case for case in tried if 0 < case.probabilities.max() < 0.8), 600
    samples = [case.structures.index(found) for found in plait.map(lambda _: case.distribution.sample(), range(draws))]
    counts, expected = np.bincount(samples, minlength=len(case.structures)), draws * case.probabilities
    assert not counts[expected == 0].any()
    assert (np.abs(counts - expected) < 1 + 4 * np.sqrt(expected)).all()
    with pytest.raises(ValueError, match="nothing to sample"):
        Case(family, 3, np.random.default_rng(0), forbidden=1).distribution.sample()


@each_family
def test_the_probability_of_a_structure_and_its_gradient(family):
    for number, case in enumerate(cases(family)[::2]):
        chosen = 7 * number % len(case.structures)
        log_prob = case.distribution.log_prob(case.structures[chosen])
        log_prob.backward()
        assert_close(log_prob.item(), case.log_probs[chosen])
        assert_close(case.distribution.score(case.structures[chosen]).item(), case.scores[chosen])
        assert_close(case.gradient(), (case.counts[chosen] - case.expected_counts) * case.probabilities.sum())


@each_family
def test_it_runs_in_a_block_and_under_the_reference_executor(family):
    def both(*scores):
        distribution = family.make(*scores)
        return distribution.log_partition(), distribution.marginals()

    case = Case(family, 2, np.random.default_rng(0))
    traced = plait.block(both)(*case.inputs)
    with plait.reference():
        direct = both(*case.inputs)
    for log_partition, marginals in traced, direct:
        assert_close(log_partition.item(), case.log_partition)
        assert_close(marginals.numpy().ravel(), case.expected_counts[: marginals.numpy().size])


@pytest.mark.parametrize("name", ["matrix-tree", "matrix-tree with several roots"])
def test_the_reference_executor_has_the_sum_over_trees_and_its_derivatives(name):
    with plait.reference():
        test_the_log_partition_and_its_gradient(FAMILIES[name])
        test_the_marginals_and_their_gradient(FAMILIES[name])


def test_the_sum_over_trees_runs_in_a_scan():
    def step(arcs, x):
        trees = MatrixTree(arcs + x)
        return trees.marginals(), trees.log_partition() + MatrixTree(x).entropy()

    xs = plait.tensor(np.random.default_rng(0).standard_normal((3, 2, 3)), requires_grad=True)
    plait.check_gradients(lambda: plait.scan(step, plait.zeros(2, 3), xs)[1].sum(), [xs])


@pytest.mark.parametrize("name", ["chain", "semi-Markov", "labelled CKY", "CKY", "Eisner", "matrix-tree"])
def test_sentences_of_different_lengths_share_their_steps(name):
    family = FAMILIES[name]

    def steps(lengths):
        rows = plait.tensor(np.ones((max(lengths) + 1, 1)))
        sentences = [[rows[:n] for n in shapes[0][:2]] + shapes for shapes in map(family.shapes, lengths)]
        inputs = [
            [plait.zeros(first) if len(first) != 2 or name == "chain" else a @ b.T, *map(plait.zeros, rest)]
            for a, b, first, *rest in sentences
        ]
        for tensors in inputs:
            tensors[0].numpy()
        with plait.profile() as profile:
            plait.add_n([family.make(*tensors).log_partition() for tensors in inputs]).item()
        return profile.steps

    assert steps(range(3, 13)) < 2 * steps([12])


@each_family
def test_scores_may_be_lists_of_integers(family):
    distribution = family.make(*(np.zeros(shape, int).tolist() for shape in family.shapes(2)))
    assert_close(distribution.log_prob(distribution.sample()).item(), -math.log(len(family.structures(2))))


def test_transition_marginals():
    case = Case(FAMILIES["chain by place"], 4, np.random.default_rng(0), forbidden=0.1)
    assert_close(case.distribution.transition_marginals().numpy().ravel(), case.expected_counts[4 * TAGS : -2 * TAGS])


@pytest.mark.parametrize("kind", [Eisner, MatrixTree])
def test_long_sentences_have_as_many_trees_as_they_should(kind):
    words = 60
    counts = {Eisner: math.comb(3 * words - 2, words - 1) // words, MatrixTree: words ** (words - 1)}
    assert kind(plait.zeros(words, words + 1)).log_partition().item() == pytest.approx(math.log(counts[kind]))


@pytest.mark.parametrize("single_root", [True, False])
def test_a_heavy_cycle_costs_the_determinant_no_digits(single_root):
    arcs = np.zeros((4, 5))
    arcs[0, 2] = arcs[1, 1] = arcs[2, 4] = arcs[3, 3] = 200  # Words 1 and 2 want each other, and so do 3 and 4.
    _, counts = listing(FAMILIES["matrix-tree" if single_root else "matrix-tree with several roots"], 4)
    scores = counts @ arcs.ravel()
    trees = MatrixTree(arcs, single_root=single_root)
    assert trees.log_partition().item() == pytest.approx(np.logaddexp.reduce(scores))
    assert_close(trees.marginals().numpy().ravel(), np.exp(scores - np.logaddexp.reduce(scores)) @ counts)


@pytest.mark.parametrize("single_root", [True, False])
@pytest.mark.parametrize("executor", [contextlib.nullcontext, plait.reference])
def test_the_scores_of_a_matrix_tree_may_lie_thousands_apart(single_root, executor):
    _, counts = listing(FAMILIES["matrix-tree" if single_root else "matrix-tree with several roots"], 4)
    rng = np.random.default_rng(0)
    for gap in [100, 300, 1000, 100_000] * 10:
        arcs = plait.Parameter(gap * rng.integers(-2, 3, (4, 5)) + rng.normal(size=(4, 5)))
        scores, direction = counts @ arcs.numpy().astype(float).ravel(), rng.normal(size=20)
        shares = np.exp(scores - np.logaddexp.reduce(scores))
        marginals = shares @ counts
        with executor():
            trees = MatrixTree(arcs, single_root=single_root)
            assert trees.log_partition().item() == pytest.approx(np.logaddexp.reduce(scores), abs=1e-5, rel=1e-6)
            assert_close(trees.marginals().numpy().ravel(), marginals)
            (trees.marginals().reshape(-1) @ direction).backward()
        assert_close(arcs.grad.ravel(), (shares * (counts @ direction)) @ (counts - marginals))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: LinearChain(np.zeros((0, 2)), np.zeros((2, 2))), "not empty"),
        (lambda: LinearChain(np.zeros((3, 2)), np.zeros((3, 2, 2))), r"shape \(2, 2, 2\)"),
        (lambda: LinearChain(np.zeros((3, 2)), np.zeros((2, 2)), end=[0.0]), "each of 2 tags"),
        (lambda: LinearChain(np.zeros((3, 2)), np.zeros((2, 2))).score([0, 1]), "need labels of shape"),
        (lambda: SemiMarkov(np.zeros((3, 2)), np.zeros((2, 2))), "widths"),
        (lambda: SemiMarkov(np.zeros((3, 2, 1)), np.zeros((1, 1))).score([(0, 3, 0)]), "from 1 to 2 words"),
        (lambda: SemiMarkov(np.zeros((3, 2, 1)), np.zeros((1, 1))).score([(0, 2, 0)]), "cover 2 words"),
        (lambda: CKY(np.zeros((3, 4))), r"words \+ 1"),
        (lambda: CKY(np.zeros((3, 3))).score([(0, 2)]), "has 3 spans"),
        (lambda: CKY(np.zeros((4, 4))).score([(0, 3), (0, 2), (1, 3), (0, 1), (2, 3)]), "no binary tree"),
        (lambda: CKY(np.zeros((2, 2, 3))).score([(0, 1)]), "label"),
        (lambda: Eisner(np.zeros((3, 3))), r"1 \+ words"),
        (lambda: Eisner(np.zeros((3, 4))).score([3, 0, 2]), "cross"),
        (lambda: MatrixTree(np.zeros((3, 4))).score([0, 3, 2]), "cycle"),
        (lambda: MatrixTree(np.zeros((3, 4))).score([0, 0, 2]), "single_root=False"),
        (lambda: MatrixTree(np.zeros((3, 4))).score([0, 1, -1]), "from 0 to 3"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
