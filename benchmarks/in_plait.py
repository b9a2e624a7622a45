"""The workloads in plait, each written for one example."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import plait
from plait import Tensor, nn, optim
from workloads import GRADES, LEFT, LETTERS, SHIFT, TAGS, Network, Sentence, Step, Tree

set_threads = plait.set_threads
use_bfloat16 = partial(plait.precision, "bfloat16")


def trainer(
    losses: Callable[[Any], Iterable[Tensor]], *modules: nn.Module, examples: Callable[[Any], Iterable[Any]] = iter
) -> Step:
    optimizer = optim.Adam([parameter for module in modules for parameter in module.parameters()])

    def step(batch: Any) -> float:
        loss = plait.add_n([term for example in examples(batch) for term in losses(example)])
        loss.backward()
        optimizer.step()
        return float(loss)

    return step


def treelstm(network: Network) -> Step:
    width, hidden = network.sizes(300, 150)
    embed, cell, out = (
        nn.Embedding(network.words, width, sparse=True),
        nn.BinaryTreeLSTMCell(width, hidden),
        nn.Linear(hidden, GRADES),
    )

    def encode(tree: Tree, terms: list[Tensor]) -> tuple[Tensor, Tensor]:
        if tree.word is None:
            state = cell.branch(encode(tree.children[0], terms), encode(tree.children[1], terms))
        else:
            state = cell.leaf(embed(tree.word))
        terms.append(plait.cross_entropy(out(state[0]), tree.label))
        return state

    def losses(tree: Tree) -> list[Tensor]:
        encode(tree, terms := [])
        return terms

    return trainer(losses, embed, cell, out)


def tagger(network: Network) -> Step:
    letter, spelt, width = network.sizes(32, 64, 128)
    letters, words = nn.Embedding(LETTERS, letter, sparse=True), nn.Embedding(network.words, width, sparse=True)
    spell = nn.LSTM(letter, spelt, bidirectional=True)
    encode, out = nn.LSTM(width + 2 * spelt, width, num_layers=2, bidirectional=True), nn.Linear(2 * width, TAGS)

    def losses(sentence: Sentence) -> Iterator[Tensor]:
        spellings = plait.stack([spell(letters(word))[1][0].reshape(-1) for word in sentence.spellings])
        states, _ = encode(plait.concat([words(sentence.words), spellings], axis=1))
        yield plait.cross_entropy(out(states), sentence.tags)

    return trainer(losses, letters, words, spell, encode, out)


def cell(network: Network, wrap: Callable[[Any], Any] = plait.block) -> Step:
    [width] = network.sizes(128)
    embed, out = nn.Embedding(network.words, width, sparse=True), nn.Linear(width, TAGS)
    keep, add, new = gates = [nn.Linear(2 * width, width) for _ in range(3)]

    @wrap
    def advance(x: Tensor, h: Tensor) -> Tensor:
        z = plait.concat([x, h])
        return plait.sigmoid(keep(z)) * h + plait.sigmoid(add(z)) * plait.tanh(new(z))

    def losses(sentence: Sentence) -> Iterator[Tensor]:
        h = plait.zeros(width)
        for word, tag in zip(sentence.words, sentence.tags, strict=True):
            h = advance(embed(word), h)
            yield plait.cross_entropy(out(h), tag)

    return trainer(losses, embed, out, *gates)


def stacklstm(network: Network) -> Step:
    width, small = network.sizes(100, 20)
    words, actions = nn.Embedding(network.words, width, sparse=True), nn.Embedding(3, small, sparse=True)
    lstms = [nn.StackLSTM(size, width) for size in (width, width, small)]
    compose, hidden, out = nn.Linear(2 * width, width), nn.Linear(3 * width, width), nn.Linear(width, 3)

    def losses(sentence: Sentence) -> Iterator[Tensor]:
        stack, buffer, history = (lstm.empty() for lstm in lstms)
        for word in sentence.words[::-1]:
            buffer = buffer.push(words(word))
        for action in sentence.actions or []:
            summary = plait.concat([stack.output, buffer.output, history.output])
            yield plait.cross_entropy(out(plait.relu(hidden(summary))), action)
            history = history.push(actions(action))
            if action == SHIFT:
                item, buffer = buffer.top, buffer.pop()
            else:
                rest = stack.pop()
                head_first = [stack.top, rest.top] if action == LEFT else [rest.top, stack.top]
                item, stack = plait.tanh(compose(plait.concat(head_first))), rest.pop()
            stack = stack.push(item)

    return trainer(losses, words, actions, *lstms, compose, hidden, out)


def lm(network: Network) -> Step:
    [width] = network.sizes(200)
    embed, lstm, out = (
        nn.Embedding(network.words, width, sparse=True),
        nn.LSTM(width, width, 2),
        nn.Linear(width, network.words),
    )
    return trainer(lambda ids: [plait.cross_entropy(out(lstm(embed(ids[:-1]))[0]), ids[1:])], embed, lstm, out)


def textcnn(network: Network) -> Step:
    width, filters = network.sizes(300, 100)
    embed, out = nn.Embedding(network.words, width, sparse=True), nn.Linear(3 * filters, GRADES)
    convolutions = [nn.Conv1d(width, filters, size, padding=size - 1) for size in (3, 4, 5)]

    def losses(example: tuple[list[int], int]) -> Iterator[Tensor]:
        x = embed(example[0])
        features = plait.concat([plait.max(convolve(x), axis=0) for convolve in convolutions])
        yield plait.cross_entropy(out(plait.relu(features)), example[1])

    return trainer(losses, embed, out, *convolutions)


def mlp(network: Network) -> Step:
    layers = nn.MLP([784, *network.sizes(256, 256), 10])

    def losses(batch: Any) -> Iterator[Tensor]:
        yield plait.cross_entropy(layers(plait.tensor(batch[0].reshape(-1, 784))), batch[1])

    return trainer(losses, layers, examples=lambda batch: [batch])


def cnn(network: Network) -> Step:
    first, second, hidden = network.sizes(32, 64, 128)
    features = nn.Sequential(
        nn.Conv2d(1, first, 3), plait.relu, nn.MaxPool2d(2), nn.Conv2d(first, second, 3), plait.relu, nn.MaxPool2d(2)
    )
    classify = nn.MLP([25 * second, hidden, 10])

    def losses(example: Any) -> Iterator[Tensor]:
        image, label = example
        yield plait.cross_entropy(classify(features(plait.tensor(image[..., None])).reshape(-1)), label)

    return trainer(losses, features, classify, examples=lambda batch: zip(*batch, strict=True))


NETWORKS = {network.__name__: network for network in (treelstm, tagger, cell, stacklstm, lm, textcnn, mlp, cnn)}
NETWORKS |= {"treelstm-online": treelstm, "cell-plain": partial(cell, wrap=lambda function: function)}
