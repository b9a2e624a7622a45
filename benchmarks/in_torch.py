"""The workloads in PyTorch, batched and tuned by hand."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from workloads import GRADES, LEFT, LETTERS, SHIFT, TAGS, Network, Sentence, Step, Tree

Place = tuple[int, int]  # a level, and a row in it

forward_pass: AbstractContextManager[Any] = nullcontext()


def set_threads(count: int) -> None:
    torch.set_num_threads(count)
    torch.set_flush_denormal(True)


def use_bfloat16() -> None:
    global forward_pass
    forward_pass = torch.autocast("cpu", torch.bfloat16)


class Table(nn.Module):
    """An embedding that is read once a step. Fused Adam on the rows that were read is faster than `SparseAdam`."""

    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.state = [torch.randn(rows, width), torch.zeros(rows, width), torch.zeros(rows, width)]
        self.steps = torch.zeros(())

    def forward(self, ids: Any) -> Tensor:
        self.used, places = torch.unique(torch.as_tensor(ids), return_inverse=True)
        self.vectors = self.state[0].index_select(0, self.used).requires_grad_()
        return self.vectors.index_select(0, places)

    @torch.no_grad()
    def update(self) -> None:
        self.steps += 1
        rows = [self.vectors, *(moment.index_select(0, self.used) for moment in self.state[1:])]
        settings = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0, "eps": 1e-8}
        torch._fused_adam_(
            rows[:1],
            [self.vectors.grad],
            rows[1:2],
            rows[2:],
            [],
            [self.steps],
            amsgrad=False,
            maximize=False,
            **settings,
        )
        for whole, part in zip(self.state, rows, strict=True):
            whole.index_copy_(0, self.used, part)


def trainer(score: Callable[[Any], tuple[Tensor, Any]], *modules: nn.Module) -> Step:
    """`score` gives a batch's logits and their labels."""
    adam = torch.optim.Adam(nn.ModuleList(modules).parameters(), fused=True)
    tables = [module for module in modules if isinstance(module, Table)]

    def step(batch: Any) -> float:
        with forward_pass:
            logits, labels = score(batch)
            loss = functional.cross_entropy(logits, torch.as_tensor(labels), reduction="sum")
        loss.backward()
        adam.step()
        adam.zero_grad()
        for table in tables:
            table.update()
        return loss.item()

    return step


def rows(matrix: Tensor, numbers: Any) -> Tensor:
    return matrix.index_select(0, torch.as_tensor(numbers))


class Levels:
    """The nodes of some trees, by height. Each level is one call of a cell."""

    def __init__(self) -> None:
        self.levels: list[list[Any]] = [[]]

    def add(self, node: Any, height: int) -> Place:
        if height == len(self.levels):
            self.levels.append([])
        self.levels[height].append(node)
        return height, len(self.levels[height]) - 1

    def numbers(self, places: Sequence[Place]) -> list[int]:
        """Their rows, once the levels are laid end to end."""
        starts = [0, *accumulate(map(len, self.levels))]
        return [starts[level] + row for level, row in places]


def run_lstm(lstm: nn.LSTM, xs: Tensor, lengths: np.ndarray, groups: int, *, reverse: bool = False) -> Tensor:
    """Over sequences that lie end to end. Padded groups of like length take the fused kernel; a packed one does not."""
    starts, grids, landing, padded = np.cumsum(lengths) - lengths, [], np.empty(len(xs), int), 0
    order = lengths.argsort()
    cuts = np.searchsorted(np.cumsum(lengths[order]), np.linspace(0, len(xs), groups + 1)[1:-1])
    for group in filter(len, np.split(order, cuts)):
        turn = np.arange(lengths[group].max())[:, None]
        real = turn < lengths[group]
        grids.append(real * (starts[group] + (lengths[group] - 1 - turn if reverse else turn)))
        landing[grids[-1][real]] = padded + np.flatnonzero(real)
        padded += real.size
    inputs = rows(xs, np.concatenate([grid.ravel() for grid in grids])).split([grid.size for grid in grids])
    outputs = [lstm(x.view(*grid.shape, -1))[0].flatten(0, 1) for x, grid in zip(inputs, grids, strict=True)]
    return rows(torch.cat(outputs), landing)


def treelstm(network: Network) -> Step:
    width, n = network.sizes(300, 150)
    embed, out = Table(network.words, width), nn.Linear(n, GRADES)
    leaf, branch = nn.Linear(width, 3 * n), nn.Linear(2 * n, 5 * n)

    def score(batch: list[Tree]) -> tuple[Tensor, list[int]]:
        forest = Levels()

        def plant(tree: Tree) -> Place:
            below = [plant(child) for child in tree.children]
            return forest.add((tree, below), max(below)[0] + 1 if below else 0)

        for tree in batch:
            plant(tree)
        gates, u = leaf(embed([tree.word for tree, _ in forest.levels[0]])).split(2 * n, 1)
        i, o = gates.sigmoid().chunk(2, 1)
        cs = i * u.contiguous().tanh()
        hs = o * cs.tanh()
        for level in forest.levels[1:]:
            children = torch.tensor(forest.numbers([place for _, below in level for place in below]))
            gates, u = branch(rows(hs, children).view(-1, 2 * n)).split(4 * n, 1)
            i, o, f_left, f_right = gates.sigmoid().chunk(4, 1)
            c_left, c_right = rows(cs, children).view(-1, 2 * n).chunk(2, 1)
            c = i * u.tanh() + f_left * c_left + f_right * c_right
            hs, cs = torch.cat([hs, o * c.tanh()]), torch.cat([cs, c])
        return out(hs), [tree.label for level in forest.levels for tree, _ in level]

    return trainer(score, embed, leaf, branch, out)


def tagger(network: Network) -> Step:
    letter, spelt, width = network.sizes(32, 64, 128)
    letters, words, out = Table(LETTERS, letter), Table(network.words, width), nn.Linear(2 * width, TAGS)
    spell = [nn.LSTM(letter, spelt) for _ in range(2)]
    layers = [[nn.LSTM(inputs, width) for _ in range(2)] for inputs in (width + 2 * spelt, 2 * width)]

    def score(batch: list[Sentence]) -> tuple[Tensor, list[int]]:
        spellings = [spelling for sentence in batch for spelling in sentence.spellings]
        x, lengths = letters([i for spelling in spellings for i in spelling]), np.array(list(map(len, spellings)))
        forward = rows(run_lstm(spell[0], x, lengths, 5), np.cumsum(lengths) - 1)
        backward = rows(run_lstm(spell[1], x, lengths, 5, reverse=True), np.cumsum(lengths) - lengths)
        x = torch.cat([words([word for sentence in batch for word in sentence.words]), forward, backward], 1)
        lengths = np.array([len(sentence.words) for sentence in batch])
        for first, second in layers:
            x = torch.cat([run_lstm(first, x, lengths, 3), run_lstm(second, x, lengths, 3, reverse=True)], 1)
        return out(x), [tag for sentence in batch for tag in sentence.tags]

    return trainer(score, letters, words, out, *spell, *layers[0], *layers[1])


def cell(network: Network) -> Step:
    [width] = network.sizes(128)
    embed, out = Table(network.words, width), nn.Linear(width, TAGS)
    from_word, from_state = (
        nn.Linear(width, 3 * width),
        nn.Linear(3 * width, width, bias=False),
    )  # it is used transposed

    def score(batch: list[Sentence]) -> tuple[Tensor, list[int]]:
        batch = sorted(batch, key=lambda sentence: len(sentence.words), reverse=True)
        turns = [[(s.words[t], s.tags[t]) for s in batch if t < len(s.words)] for t in range(len(batch[0].words))]
        words, tags = zip(*(pair for turn in turns for pair in turn), strict=True)
        h, states = torch.zeros(len(batch), width), []
        for x in from_word(embed(words)).split(list(map(len, turns))):
            h = h[: len(x)] if len(x) < len(h) else h
            keep, add, new = torch.addmm(x, h, from_state.weight).chunk(3, 1)
            states.append(h := torch.addcmul(keep.sigmoid() * h, add.sigmoid(), new.tanh()))
        return out(torch.cat(states)), list(tags)

    return trainer(score, embed, from_word, from_state, out)


def stacklstm(network: Network) -> Step:
    """The actions are known, so the compositions form trees, and so do the states of the stack."""
    width, small = network.sizes(100, 20)
    words, actions = Table(network.words, width), Table(3, small)
    push, read, recall = nn.LSTMCell(width, width), nn.LSTM(width, width), nn.LSTM(small, width)
    compose, hidden, out = nn.Linear(2 * width, width), nn.Linear(3 * width, width), nn.Linear(width, 3)
    zero = torch.zeros(1, width)

    def score(batch: list[Sentence]) -> tuple[Tensor, list[int]]:
        items, states, tops, fronts, pasts, taken = Levels(), Levels(), [], [], [], []
        bottom = states.add(None, 0)
        for sentence in batch:
            stack, end = [(bottom, bottom)], len(items.levels[0]) + len(sentence.words)
            for turn, action in enumerate(sentence.actions or []):
                shifted = len(items.levels[0])
                tops.append(stack[-1][1])
                fronts.append(shifted + 1 if shifted < end else 0)
                pasts.append(len(taken) if turn else 0)
                taken.append(action)
                if action == SHIFT:
                    item = items.add(None, 0)
                else:
                    pair = [stack.pop()[0], stack.pop()[0]][:: 1 if action == LEFT else -1]
                    item = items.add(pair, max(pair)[0] + 1)
                stack.append((item, states.add((item, stack[-1][1][1]), len(stack))))

        x = vectors = words([word for sentence in batch for word in sentence.words])
        for level in items.levels[1:]:
            pairs = rows(vectors, items.numbers([place for pair in level for place in pair]))
            vectors = torch.cat([vectors, compose(pairs.view(-1, 2 * width)).tanh()])
        pushed = rows(vectors, items.numbers([item for level in states.levels[1:] for item, _ in level]))
        hs, c = [zero], zero
        for level, inputs in zip(states.levels[1:], pushed.split(list(map(len, states.levels[1:]))), strict=True):
            below = torch.tensor([row for _, row in level])
            h, c = push(inputs, (rows(hs[-1], below), rows(c, below)))
            hs.append(h)
        lengths = np.array([len(sentence.words) for sentence in batch])
        buffer = torch.cat([zero, run_lstm(read, x, lengths, 3, reverse=True)])
        history = torch.cat([zero, run_lstm(recall, actions(taken), 2 * lengths - 1, 3)])
        summary = torch.cat([rows(torch.cat(hs), states.numbers(tops)), rows(buffer, fronts), rows(history, pasts)], 1)
        return out(hidden(summary).relu()), taken

    return trainer(score, words, actions, push, read, recall, compose, hidden, out)


def lm(network: Network) -> Step:
    [width] = network.sizes(200)
    embed, lstm, out = Table(network.words, width), nn.LSTM(width, width, 2), nn.Linear(width, network.words)

    def score(batch: list[np.ndarray]) -> tuple[Tensor, np.ndarray]:
        ids = np.stack(batch, 1)
        states, _ = lstm(embed(ids[:-1].ravel()).view(-1, len(batch), width))
        return out(states.flatten(0, 1)), ids[1:].ravel()

    return trainer(score, embed, lstm, out)


def textcnn(network: Network) -> Step:
    """One product applies each tap of each filter to each real word, and its rows are then added into their windows."""
    width, filters = network.sizes(300, 100)
    embed, taps, out = Table(network.words, width), nn.Linear(width, 12 * filters), nn.Linear(3 * filters, GRADES)
    kind, shift = np.array([(kind, shift) for kind, size in enumerate((3, 4, 5)) for shift in range(size)]).T

    def score(batch: list[tuple[list[int], int]]) -> tuple[Tensor, list[int]]:
        lengths = np.array([len(words) for words, _ in batch])
        starts = np.cumsum(lengths + 4) - lengths - 4
        places = np.concatenate([start + np.arange(length) for start, length in zip(starts, lengths, strict=True)])
        terms = taps(embed([word for words, _ in batch for word in words])).view(-1, filters)
        targets = torch.from_numpy((3 * (places[:, None] + shift) + kind).ravel())
        windows = terms.new_zeros(3 * (lengths + 4).sum(), filters).index_add_(0, targets, terms)
        last = lengths[:, None, None] + np.arange(1, 4)  # padding repeats it, which changes no maximum
        grid = 3 * (starts[:, None, None] + np.minimum(np.arange(lengths.max() + 4)[:, None], last)) + np.arange(3)
        padded = rows(windows, grid.ravel()).view(len(batch), -1, 1, 3 * filters).permute(0, 3, 1, 2)
        return out(functional.max_pool2d(padded, padded.shape[2:]).flatten(1).relu()), [label for _, label in batch]

    return trainer(score, embed, taps, out)


def mlp(network: Network) -> Step:
    [width] = network.sizes(256)
    layers = nn.Sequential(nn.Linear(784, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10))
    return trainer(lambda batch: (layers(torch.from_numpy(batch[0]).flatten(1)), batch[1]), layers)


def cnn(network: Network) -> Step:
    """Channels come last, and the ReLU after the pool, where it has less to do."""
    first, second, hidden = network.sizes(32, 64, 128)
    layers = nn.Sequential(
        *(nn.Conv2d(1, first, 3), nn.MaxPool2d(2), nn.ReLU(inplace=True)),
        *(nn.Conv2d(first, second, 3), nn.MaxPool2d(2), nn.ReLU(inplace=True)),
        *(nn.Flatten(), nn.Linear(25 * second, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, 10)),
    ).to(memory_format=torch.channels_last)
    return trainer(lambda batch: (layers(torch.from_numpy(batch[0][..., None]).movedim(3, 1)), batch[1]), layers)


NETWORKS = {network.__name__: network for network in (treelstm, tagger, cell, stacklstm, lm, textcnn, mlp, cnn)}
NETWORKS |= {"treelstm-online": treelstm}
