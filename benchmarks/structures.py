"""`plait.structured` on one core, beside torch-struct and SuPar: the log partition and its gradient.

    python benchmarks/structures.py TREEBANK.conllu

The treebank gives the lengths, and the scores are random. Its sentences are sorted by length and cut into batches, so
the peers have almost no padding, and they get their scores in their own layout before the clock starts. SuPar has no
semi-Markov model, so a plain loop in PyTorch stands beside torch-struct's. Each figure is the median of its rounds in
CPU time, after one to warm up. All the values and gradients must agree. `--peers "A loop"` needs PyTorch alone.
"""

import argparse
import importlib
import os
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import numpy as np
import torch
from torch.nn.functional import pad

import plait
from plait import structured
from plait.formats import read_conllu

TAGS = 17  # of the chain: the universal parts of speech
KINDS, WIDEST = 5, 4  # of the segments
NEVER = -1e5  # The peers' gradients are NaN at minus infinity.
PEERS = ["torch-struct", "SuPar", "A loop"]

RANDOM = np.random.default_rng(0)
TAG_STEPS, KIND_STEPS = (RANDOM.standard_normal((size, size), np.float32) for size in (TAGS, KINDS))
OUR_TAG_STEPS, OUR_KIND_STEPS = map(plait.Parameter, (TAG_STEPS, KIND_STEPS))
THEIR_TAG_STEPS = torch.tensor(np.pad(TAG_STEPS, (0, 1)), requires_grad=True)
THEIR_KIND_STEPS = torch.tensor(KIND_STEPS, requires_grad=True)


def torch_struct():
    return importlib.import_module("torch_struct")


def supar():
    return importlib.import_module("supar.structs")


class Peer(NamedTuple):
    arrange: Callable  # from a padded batch in plait's layout
    log_partitions: Callable  # of the arranged scores and the lengths


class Workload(NamedTuple):
    shape: Callable[[int], tuple[int, ...]]
    distribution: Callable
    peers: dict[str, Peer]


def chain_edges(emissions):
    """`[batch, words, tag, previous]`, after a first word that has only tag 0."""
    edges = emissions[..., None] + torch.tensor(TAG_STEPS).T
    return torch.cat([pad(emissions[:, :1, :, None], (0, TAGS - 1), value=NEVER), edges[:, 1:]], dim=1)


def segment_edges(segments):
    """`[batch, words, width, kind, previous]`, likewise. Its widths count from 0."""
    edges = segments[..., None] + torch.tensor(KIND_STEPS).T
    edges = torch.cat([pad(segments[:, :1, ..., None], (0, KINDS - 1), value=NEVER), edges[:, 1:]], dim=1)
    return pad(edges, (0, 0, 0, 0, 1, 0), value=NEVER)


def segments_by_length(edges, lengths):
    """torch-struct's semi-Markov sums are wrong in a padded batch, so each length goes alone."""
    sums = torch_struct().SemiMarkov().sum
    return torch.cat([sums(edges[lengths == length, :length]) for length in lengths.unique()])


def segments_in_a_loop(segments, lengths):
    after = segments.new_full(segments[:, 0].shape, NEVER)
    for start, segment in reversed(list(enumerate(segments.unbind(1)))):
        after = torch.cat([torch.where((lengths == start + 1)[:, None, None], 0, after[:, :1]), after[:, 1:]], dim=1)
        beta = (segment + after).logsumexp(1)
        following = (THEIR_KIND_STEPS + beta[:, None]).logsumexp(2)
        after = torch.cat([following[:, None], after[:, :-1]], dim=1)
    return beta.logsumexp(1)


def with_root_row(arcs):
    return pad(arcs, (0, 0, 1, 0))


def roots_on_diagonal(arcs):
    return arcs[:, :, 1:].mT.diagonal_scatter(arcs[:, :, 0], dim1=1, dim2=2)


def projective_sums(arcs, lengths):
    trees = torch_struct().DepTree()
    trees.multiroot = False
    return trees.sum(arcs, lengths)


WORKLOADS = {
    "LinearChain": Workload(
        lambda n: (n, TAGS),
        lambda emissions: structured.LinearChain(emissions, OUR_TAG_STEPS),
        {
            "torch-struct": Peer(chain_edges, lambda x, n: torch_struct().LinearChain().sum(x, n + 1)),
            "SuPar": Peer(torch.clone, lambda x, n: supar().LinearChainCRF(x, THEIR_TAG_STEPS, n).log_partition),
        },
    ),
    "SemiMarkov": Workload(
        lambda n: (n, WIDEST, KINDS),
        lambda segments: structured.SemiMarkov(segments, OUR_KIND_STEPS),
        {"torch-struct": Peer(segment_edges, segments_by_length), "A loop": Peer(torch.clone, segments_in_a_loop)},
    ),
    "CKY": Workload(
        lambda n: (n + 1, n + 1),
        structured.CKY,
        {
            "torch-struct": Peer(lambda x: x[:, :-1, 1:, None], lambda x, n: torch_struct().CKY_CRF().sum(x, n)),
            "SuPar": Peer(torch.clone, lambda x, n: supar().ConstituencyCRF(x, n).log_partition),
        },
    ),
    "Eisner": Workload(
        lambda n: (n, n + 1),
        structured.Eisner,
        {
            "torch-struct": Peer(roots_on_diagonal, projective_sums),
            "SuPar": Peer(with_root_row, lambda x, n: supar().DependencyCRF(x, n).log_partition),
        },
    ),
    "MatrixTree": Workload(
        lambda n: (n, n + 1),
        structured.MatrixTree,
        {
            "torch-struct": Peer(roots_on_diagonal, lambda x, n: torch_struct().deptree.deptree_part(x, False, n, 0)),
            "SuPar": Peer(with_root_row, lambda x, n: supar().MatrixTree(x, n).log_partition),
        },
    ),
}


def padded(arrays: list[np.ndarray]) -> np.ndarray:
    """The last is the largest."""
    return np.stack(
        [np.pad(x, [(0, most - size) for most, size in zip(arrays[-1].shape, x.shape, strict=True)]) for x in arrays]
    )


def run_plait(workload: Workload, arrays: list[np.ndarray]) -> tuple[float, np.ndarray, np.ndarray]:
    """The seconds, the log partitions and their gradient."""
    scores = [plait.tensor(array, requires_grad=True) for array in arrays]
    start = time.process_time()
    sums = plait.stack([workload.distribution(x).log_partition() for x in scores])
    sums.sum().backward()
    return time.process_time() - start, sums.numpy(), padded([x.grad for x in scores])


def run_peer(peer: Peer, arrays: list[np.ndarray], lengths: list[int]) -> tuple[float, np.ndarray, np.ndarray]:
    batch, counts = torch.tensor(padded(arrays), requires_grad=True), torch.tensor(lengths)
    arranged = peer.arrange(batch)
    scores = arranged.detach().contiguous().requires_grad_()
    start = time.process_time()
    sums = peer.log_partitions(scores, counts)
    sums.sum().backward()
    seconds = time.process_time() - start
    arranged.backward(scores.grad)
    return seconds, sums.detach().numpy(), batch.grad.numpy()


def rates(workload: Workload, batches: list[list[int]], rounds: int) -> dict[str, float]:
    """Sentences a second. The toolkits take turns at each batch, so all meet any noise."""
    seconds = {name: np.zeros(rounds + 1) for name in ("plait", *workload.peers)}
    for turn in range(rounds + 1):
        for lengths in batches:
            arrays = [RANDOM.standard_normal(workload.shape(n), np.float32) for n in lengths]
            taken, *ours = run_plait(workload, arrays)
            seconds["plait"][turn] += taken
            for name, peer in workload.peers.items():
                taken, *theirs = run_peer(peer, arrays, lengths)
                seconds[name][turn] += taken
                for found, expected in zip(ours, theirs, strict=True):
                    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3, err_msg=f"{name} disagrees")
    return {name: sum(map(len, batches)) / statistics.median(times[1:]) for name, times in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("treebank")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--batches", type=int, default=16, help="how many are timed, evenly spread over the lengths")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    plait.set_threads(1)
    torch.set_num_threads(1)
    lengths, size = sorted(map(len, read_conllu(arguments.treebank))), arguments.batch_size
    batches = [lengths[first : first + size] for first in range(0, len(lengths), size)]
    batches = [batches[int((i + 0.5) * len(batches) / arguments.batches)] for i in range(arguments.batches)]
    columns = ["plait", *arguments.peers]
    print(f"| Sentences a second | {' | '.join(columns)} | plait over the fastest peer |")
    print("|---" * (len(columns) + 2) + "|")
    for name in arguments.only:
        peers = {key: peer for key, peer in WORKLOADS[name].peers.items() if key in arguments.peers}
        found = rates(WORKLOADS[name]._replace(peers=peers), batches, arguments.rounds)
        cells = [f"{found[column]:,.0f}" if column in found else "" for column in columns]
        ratio = f"{found.pop('plait') / max(found.values()):.1f}" if peers else ""
        print(f"| `{name}` | {' | '.join(cells)} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
