"""`plait demo`: the whole path, on a sample that comes with the package."""

import shlex
import time
from collections.abc import Sequence
from pathlib import Path

import plait
from plait._cli.progress import progress
from plait._training.loop import reseed
from plait._training.start import afresh
from plait._training.train import train_model
from plait.formats import Tree, read_trees
from plait.tasks._builtin.trees import Trees, TreeSettings

SAMPLE = Path(__file__).with_name("reviews.txt")

_HELD_OUT = 100
_GRADES = {"0": "very negative", "1": "negative", "2": "neutral", "3": "positive", "4": "very positive"}


def run_demo() -> None:
    trees = list(read_trees(SAMPLE))
    train, test = trees[:-_HELD_OUT], trees[-_HELD_OUT:]

    print("1. Training a Tree-LSTM to grade the sentiment of every phrase of a review.")
    print("   The sample is model-written, from a small grammar, so it is far easier than real text.\n", flush=True)
    with progress() as reporter:
        model = train_model(afresh(Trees), train, None, choices={}, reporter=reporter)

    print(f"\n2. Scores on {len(test)} reviews that were held out:\n")
    for name, score in model.evaluate(test).items():
        print(f"   {name:<16} {score:5.1f}")

    print(f"\n3. The first of those reviews:\n\n   {'predicted':<15}{'right':<15}review")
    for tree, answer in zip(test[:6], model.predict(test[:6]), strict=True):
        words = " ".join(node.word for node in tree.nodes() if node.word)
        print(f"   {_GRADES[answer.label]:<15}{_GRADES[tree.label]:<15}{words}")

    print("\n4. The network is written for one tree. The same training steps, with and without plait's batching:\n")
    batched = _trees_a_second(train)
    with plait.unbatched():
        unbatched = _trees_a_second(train)
    print(f"   unbatched {unbatched:7,.0f} trees a second")
    print(f"   batched   {batched:7,.0f} trees a second, {batched / unbatched:.1f} times as fast")

    print("\n5. Try next, with this sample or with trees of your own:\n")
    print(f"   plait train trees {shlex.quote(str(SAMPLE))} -o reviews.plait")
    print("   echo '(_ (_ not) (_ dull))' | plait predict reviews.plait")
    print("   plait train trees --help")


def _trees_a_second(trees: Sequence[Tree]) -> float:
    """The speed of one epoch of a fresh network, after a first step that traces its cells."""
    random = reseed(seed=0, epoch=0)
    task = Trees.create(TreeSettings.resolve({}), trees, vectors=None)
    learner = task.learner()
    first, *batches = learner.batches(trees, random)
    learner.learn(first, 0, random)
    start = time.perf_counter()
    for batch in batches:
        learner.learn(batch, 0, random)
    return sum(map(len, batches)) / (time.perf_counter() - start)
