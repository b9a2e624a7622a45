"""A pretrained encoder on one core: fine-tuning beside PyTorch, and inference beside ONNX Runtime in float32.

    python benchmarks/encoders.py sentence-transformers/all-MiniLM-L6-v2 TREEBANK.conllu --onnx Xenova/all-MiniLM-L6-v2

The peers' batches are sorted by length, so they have almost no padding; plait's are not sorted. A step of fine-tuning
has a loss at every subword, dropout, and AdamW. Tokenising is timed for all. Each figure is the median of its rounds.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}

import numpy as np

import plait
from plait import nn, optim, pretrained
from plait.formats import read_conllu

Step = Callable[[list[str]], object]

LABELS = 17


def plait_tuning(name: str) -> Step:
    encoder = pretrained.load(name).train()
    head = nn.Linear(encoder.size, LABELS)
    optimizer = optim.AdamW([*encoder.parameters(), *head.parameters()], lr=1e-5)

    def step(texts: list[str]) -> None:
        logits = [head(encoder(text)) for text in texts]
        plait.add_n([plait.cross_entropy(rows, np.arange(len(rows)) % LABELS) for rows in logits]).backward()
        optimizer.step()

    return step


def torch_tuning(name: str) -> Step:
    import torch
    from transformers import AutoModel, AutoTokenizer

    torch.set_num_threads(1)
    tokenizer, encoder = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name).train()
    head = torch.nn.Linear(encoder.config.hidden_size, LABELS)
    optimizer = torch.optim.AdamW([*encoder.parameters(), *head.parameters()], lr=1e-5, fused=True)

    def step(texts: list[str]) -> None:
        batch = tokenizer(texts, padding=True, return_tensors="pt")
        is_real = batch["attention_mask"].bool()
        labels = (torch.arange(is_real.shape[1]) % LABELS).expand_as(is_real)
        logits = head(encoder(**batch).last_hidden_state[is_real])
        torch.nn.functional.cross_entropy(logits, labels[is_real], reduction="sum").backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def plait_inference(name: str) -> Step:
    encoder = pretrained.load(name)

    def step(texts: list[str]) -> list[Any]:
        with plait.no_grad():
            return [states.numpy() for states in [encoder(text) for text in texts]]

    return step


def onnx_inference(name: str, exported: str) -> Step:
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from transformers import AutoTokenizer

    options, tokenizer = onnxruntime.SessionOptions(), AutoTokenizer.from_pretrained(name)
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    path = exported if os.path.exists(exported) else hf_hub_download(exported, "onnx/model.onnx")
    session = onnxruntime.InferenceSession(path, options)

    def step(texts: list[str]) -> object:
        batch = tokenizer(texts, padding=True, return_tensors="np", return_token_type_ids=True)
        return session.run(None, {given.name: batch[given.name] for given in session.get_inputs()})

    return step


def compare(what: str, ours: Step, theirs: Step, orders: list[list[str]], size: int, rounds: int) -> None:
    """They take turns, so both meet any noise."""
    seconds: list[list[float]] = [[], []]
    for _ in range(rounds):
        for step, texts, times in zip((ours, theirs), orders, seconds, strict=True):
            step(texts[-size:])
            start = time.perf_counter()
            for first in range(0, len(texts), size):
                step(texts[first : first + size])
            times.append(time.perf_counter() - start)
    own, peer = (len(orders[0]) / statistics.median(times) for times in seconds)
    print(f"{what}, batches of {size}: {own:.1f} sentences a second beside {peer:.1f}, a ratio of {own / peer:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("encoder")
    parser.add_argument("treebank")
    parser.add_argument(
        "--onnx", help="the same encoder as an ONNX file, or a name on the hub that has onnx/model.onnx"
    )
    parser.add_argument("--sentences", type=int, default=512)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[16, 32])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    plait.set_threads(1)
    name, texts = arguments.encoder, [sentence.text for sentence in read_conllu(arguments.treebank)]
    texts = [texts[i] for i in np.random.default_rng(0).permutation(len(texts))[: arguments.sentences]]
    subwords = pretrained.load(name).subwords
    orders = [texts, sorted(texts, key=lambda text: len(subwords(text)))]
    pairs = {"Fine-tuning, beside PyTorch": (plait_tuning(name), torch_tuning(name))}
    if arguments.onnx:
        pairs["Inference, beside ONNX Runtime"] = plait_inference(name), onnx_inference(name, arguments.onnx)
    for what, (ours, theirs) in pairs.items():
        for size in arguments.batch_sizes:
            compare(what, ours, theirs, orders, size, arguments.rounds)


if __name__ == "__main__":
    main()
