"""The workloads of ragged shapes in DyNet, each written for one example, with its automatic batching."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import dynet_config

from workloads import GRADES, LEFT, LETTERS, SHIFT, TAGS, Network, Sentence, Step, Tree

dynet_config.set(autobatch=1, mem=2048)

import dynet as dy  # noqa: E402  It reads its settings as it is imported.

WEIGHTS = dy.ParameterCollection()


def set_threads(count: int) -> None:
    """Its wheel has one."""


def dense(inputs: int, outputs: int) -> Callable[[Any], Any]:
    bias, matrix = WEIGHTS.add_parameters(outputs), WEIGHTS.add_parameters((outputs, inputs))
    return lambda x: dy.affine_transform([bias, matrix, x])


def table(rows: int, width: int) -> Any:
    return WEIGHTS.add_lookup_parameters((rows, width))


def lstm(inputs: int, hidden: int) -> Any:
    return dy.VanillaLSTMBuilder(1, inputs, hidden, WEIGHTS)


def trainer(losses: Callable[[Any], Iterable[Any]]) -> Step:
    adam = dy.AdamTrainer(WEIGHTS)
    adam.set_clip_threshold(0)

    def step(batch: Any) -> float:
        dy.renew_cg()
        loss = dy.esum([term for example in batch for term in losses(example)])
        total: float = loss.scalar_value()
        loss.backward()
        adam.update()
        return total

    return step


def treelstm(network: Network) -> Step:
    width, n = network.sizes(300, 150)
    embed, leaf, branch, out = table(network.words, width), dense(width, 3 * n), dense(2 * n, 5 * n), dense(n, GRADES)

    def encode(tree: Tree, terms: list[Any]) -> tuple[Any, Any]:
        below = [encode(child, terms) for child in tree.children]
        sums = branch(dy.concatenate([h for h, _ in below])) if below else leaf(embed[tree.word])
        gates = dy.logistic(sums[n:])  # i, o, and each child's f
        c = dy.cmult(gates[:n], dy.tanh(sums[:n]))
        for k, (_, child_c) in enumerate(below, 2):
            c += dy.cmult(gates[k * n : (k + 1) * n], child_c)
        h = dy.cmult(gates[n : 2 * n], dy.tanh(c))
        terms.append(dy.pickneglogsoftmax(out(h), tree.label))
        return h, c

    def losses(tree: Tree) -> list[Any]:
        encode(tree, terms := [])
        return terms

    return trainer(losses)


def tagger(network: Network) -> Step:
    letter, spelt, width = network.sizes(32, 64, 128)
    letters, words, out = table(LETTERS, letter), table(network.words, width), dense(2 * width, TAGS)
    spell = [lstm(letter, spelt) for _ in range(2)]
    layers = [[lstm(inputs, width) for _ in range(2)] for inputs in (width + 2 * spelt, 2 * width)]

    def read(pair: list[Any], xs: list[Any]) -> list[list[Any]]:
        return [one.initial_state().transduce(xs[::way]) for one, way in zip(pair, (1, -1), strict=True)]

    def losses(sentence: Sentence) -> Iterable[Any]:
        xs = [
            dy.concatenate([words[word], *(states[-1] for states in read(spell, [letters[i] for i in spelling]))])
            for word, spelling in zip(sentence.words, sentence.spellings, strict=True)
        ]
        for layer in layers:
            forward, backward = read(layer, xs)
            xs = [dy.concatenate(list(pair)) for pair in zip(forward, reversed(backward), strict=True)]
        return map(dy.pickneglogsoftmax, map(out, xs), sentence.tags)

    return trainer(losses)


def cell(network: Network) -> Step:
    [width] = network.sizes(128)
    embed, out = table(network.words, width), dense(width, TAGS)
    keep, add, new = (dense(2 * width, width) for _ in range(3))

    def losses(sentence: Sentence) -> Iterator[Any]:
        h = dy.zeros(width)
        for word, tag in zip(sentence.words, sentence.tags, strict=True):
            z = dy.concatenate([embed[word], h])
            h = dy.cmult(dy.logistic(keep(z)), h) + dy.cmult(dy.logistic(add(z)), dy.tanh(new(z)))
            yield dy.pickneglogsoftmax(out(h), tag)

    return trainer(losses)


def stacklstm(network: Network) -> Step:
    width, small = network.sizes(100, 20)
    words, actions = table(network.words, width), table(3, small)
    lstms = [lstm(size, width) for size in (width, width, small)]
    compose, hidden, out = dense(2 * width, width), dense(3 * width, width), dense(width, 3)

    def losses(sentence: Sentence) -> Iterator[Any]:
        stack, buffer, history = (one.initial_state() for one in lstms)
        nothing, held, unread = dy.zeros(width), [], [words[word] for word in sentence.words[::-1]]
        for x in unread:
            buffer = buffer.add_input(x)
        for action in sentence.actions or []:
            summary = [nothing if state.prev() is None else state.output() for state in (stack, buffer, history)]
            yield dy.pickneglogsoftmax(out(dy.rectify(hidden(dy.concatenate(summary)))), action)
            history = history.add_input(actions[action])
            if action == SHIFT:
                item, buffer = unread.pop(), buffer.prev()
            else:
                head_first = [held.pop(), held.pop()][:: 1 if action == LEFT else -1]
                item, stack = dy.tanh(compose(dy.concatenate(head_first))), stack.prev().prev()
            held.append(item)
            stack = stack.add_input(item)

    return trainer(losses)


NETWORKS = {network.__name__: network for network in (treelstm, tagger, cell, stacklstm)}
NETWORKS |= {"treelstm-online": treelstm, "cell-plain": cell}
