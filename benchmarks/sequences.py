"""Figures for the tasks that write sequences.

python benchmarks/sequences.py search MODEL SOURCES [--beam 5] [--threads 1]
    A translator's beam search under `plait.map`, beside the same code run for a sentence at a time.
python benchmarks/sequences.py handwriting MODEL TRAIN TEST [--neatness 1]
    How well the samples of a model of single characters are read by a classifier of real strokes, and how new they are.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import plait
from plait.formats import Ink, read_ink

POINTS = 16
LINE_LENGTH = 6


def search(arguments: argparse.Namespace) -> None:
    plait.set_threads(arguments.threads)
    task = plait.load(arguments.model)._task
    examples = list(task.reader_type(task.settings.for_call({}), task).inputs(arguments.sources))

    def translate(example: Any) -> Any:
        return task.candidates(example, arguments.beam)

    def one_by_one() -> list[Any]:
        return [translate(example) for example in examples]

    ways = {
        "under plait.map": lambda: [found for group in task.groups(examples) for found in plait.map(translate, group)],
        "a sentence at a time": one_by_one,
        "a hypothesis at a time": lambda: unbatched(one_by_one),
    }
    outputs, seconds = [], []
    with plait.no_grad():
        plait.map(translate, examples[:20])  # Tracing is no part of any.
        for name, way in ways.items():
            start = time.perf_counter()
            outputs.append(way())
            seconds.append(time.perf_counter() - start)
            output = "the same" if outputs[-1] == outputs[0] else "DIFFERENT"
            speed = f"{len(examples) / seconds[-1]:8.1f} sentences a second"
            print(f"{name:<24}{speed}, {seconds[-1] / seconds[0]:.2f} times as long, with {output} output")


def unbatched(run: Callable[[], Any]) -> Any:
    with plait.unbatched():
        return run()


def shapes(inks: Sequence[Ink]) -> NDArray[Any]:
    """For each, evenly spaced points along its whole path, in a box whose longer side is 1."""
    rows = []
    for ink in inks:
        points = np.concatenate(ink.strokes)
        points = (points - (points.min(axis=0) + points.max(axis=0)) / 2) / (np.ptp(points, axis=0).max() or 1)
        along = np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1)))
        rows.append(np.ravel([np.interp(np.linspace(0, along[-1], POINTS), along, axis) for axis in points.T]))
    return np.array(rows)


def characters_of(line: Ink) -> list[Ink]:
    """A stroke that lies wholly right of all before it starts a character."""
    characters, edge = [], -np.inf
    for stroke in line.strokes:
        xs = [x for x, _ in stroke]
        if min(xs) > edge:
            characters.append(Ink("", []))
        characters[-1].strokes.append(stroke)
        edge = max(edge, *xs)
    return characters


def handwriting(arguments: argparse.Namespace) -> None:
    from sklearn.neighbors import NearestNeighbors
    from sklearn.svm import SVC

    model, options = plait.load(arguments.model), {"neatness": arguments.neatness}
    train, test = list(read_ink(arguments.train)), list(read_ink(arguments.test))
    alphabet = sorted({ink.text for ink in train})
    samples = [
        ink
        for seed, character in enumerate(alphabet)
        for ink in model.generate(character, count=arguments.samples // len(alphabet), seed=seed, **options)
    ]
    reader = SVC(C=10).fit(shapes(train), [ink.text for ink in train])
    nearest = NearestNeighbors(n_neighbors=1).fit(shapes(train))

    print(f"{'':<14}{'read right':>12}  least and median distance to a training example, median to one another")
    for name, inks in ("real, unseen", test[: arguments.samples]), ("samples", samples):
        right = 100 * reader.score(shapes(inks), [ink.text for ink in inks])
        distances = nearest.kneighbors(shapes(inks))[0]
        apart = np.median(NearestNeighbors(n_neighbors=1).fit(shapes(inks)).kneighbors()[0])
        print(f"{name:<14}{right:11.1f}%  {distances.min():.3f}  {np.median(distances):.3f}  {apart:.3f}")

    random, counted, read = np.random.default_rng(0), 0, 0
    for seed in range(arguments.lines):
        prompt = "".join(random.choice(alphabet, LINE_LENGTH))
        characters = characters_of(model.generate(prompt, seed=seed, **options)[0])
        counted += len(characters) == len(prompt)
        read += "".join(reader.predict(shapes(characters))) == prompt
    print(
        f"Of {arguments.lines} prompts of {LINE_LENGTH} characters, {counted} give as many, "
        f"and {read} are read with no mistake."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for run, files in (search, ["model", "sources"]), (handwriting, ["model", "train", "test"]):
        command = commands.add_parser(run.__name__)
        command.set_defaults(run=run)
        for name in files:
            command.add_argument(name)
    commands.choices["search"].add_argument("--beam", type=int, default=5)
    commands.choices["search"].add_argument("--threads", type=int, default=1)
    commands.choices["handwriting"].add_argument("--neatness", type=float, default=1.0)
    commands.choices["handwriting"].add_argument("--samples", type=int, default=500, help="of single characters")
    commands.choices["handwriting"].add_argument("--lines", type=int, default=100, help="of several")
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
