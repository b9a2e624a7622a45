"""Vectors equal those of sentence-transformers."""

import json

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import try_to_load_from_cache
from sentence_transformers import SentenceTransformer, util
from sentence_transformers.sentence_transformer import modules

import plait
from fixtures import encoders
from running import run

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["The cat sees a dog.", "", "Good café", "rain and fog " * 30, "the soup was there"]


def save(folder, pooling="mean", steps=(), include_prompt=True, **options):
    encoders.save("bert", folder / "body")
    body = modules.Transformer(str(folder / "body"), max_seq_length=12)
    pool = modules.Pooling(16, pooling, include_prompt=include_prompt)
    SentenceTransformer(modules=[body, pool, *steps], **options).save(str(folder / "m"), create_model_card=False)
    return SentenceTransformer(str(folder / "m"), device="cpu")


@pytest.mark.parametrize(
    "pooling", ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken", ("cls", "max")]
)
def test_each_way_to_pool_with_a_prompt_that_is_left_out(pooling, tmp_path, caplog):
    theirs = save(tmp_path, pooling, include_prompt=False, prompts={"query": "so the "}, default_prompt_name="query")
    np.testing.assert_allclose(plait.load(tmp_path / "m").embed(TEXTS), theirs.encode(TEXTS), atol=1e-4)
    assert caplog.text.count("reads only the first 12 subwords") == 1


def test_the_command_writes_a_row_for_each_input_after_every_module(tmp_path):
    theirs = save(
        tmp_path, steps=[modules.Dense(16, 6), modules.LayerNorm(6), modules.Normalize()], prompts={"query": "so "}
    )
    (tmp_path / "in.txt").write_text("\n".join(TEXTS), encoding="utf-8")
    assert run(tmp_path, "embed m in.txt -o x.npy --prompt query")[0] == 0
    np.testing.assert_allclose(np.load(tmp_path / "x.npy"), theirs.encode(TEXTS, prompt_name="query"), atol=1e-4)
    assert "would be destroyed" in run(tmp_path, "embed m in.txt -o x.npy")[2]
    assert plait.load(tmp_path / "m").embed([]).shape == (0, 6)


@pytest.mark.parametrize("similarity", ["cosine", "dot", "euclidean"])
def test_search_uses_the_prompts_and_the_similarity_of_the_model(similarity, tmp_path):
    theirs = save(tmp_path, prompts={"query": "so ", "document": "the "}, similarity_fn_name=similarity)
    (tmp_path / "corpus.txt").write_text("\n".join(TEXTS), encoding="utf-8")
    scores = theirs.similarity(theirs.encode_query(["fog"]), theirs.encode_document(TEXTS))[0].tolist()
    best = sorted((i for i, text in enumerate(TEXTS) if text), key=lambda i: -scores[i])[:3]
    found, empty = map(json.loads, run(tmp_path, "search m corpus.txt --top 3 --json", b"fog\n\n")[1].splitlines())
    assert found["hits"] == [
        {"line": i + 1, "text": TEXTS[i], "score": pytest.approx(scores[i], abs=1e-4)} for i in best
    ]
    assert empty == {"query": "", "hits": []}


def test_labels_go_to_the_nearest_texts(tmp_path):
    theirs, labels = save(tmp_path), ["cat", "soup", "rain"]
    nearest = util.cos_sim(theirs.encode(TEXTS), theirs.encode(labels)).argmax(1)
    assert plait.load(tmp_path / "m").predict(TEXTS, labels=labels) == [labels[i] for i in nearest]


@pytest.mark.parametrize(
    ("module", "message"), [({"type": "own.Module"}, "does not implement"), ({"path": "../body"}, "outside")]
)
def test_a_module_of_another_kind_or_place_is_refused(module, message, tmp_path):
    save(tmp_path)
    first, second = json.loads((listed := tmp_path / "m" / "modules.json").read_text())
    listed.write_text(json.dumps([first, second | module]))
    with pytest.raises(plait.InputError, match=message):
        plait.load(tmp_path / "m")


def test_minilm_in_each_precision():
    if not isinstance(try_to_load_from_cache(MINILM, "1_Pooling/config.json"), str):
        pytest.skip(f"{MINILM} is not in the hub's cache; plait.load puts it there")
    texts, model = [*TEXTS, "word " * 400], plait.load(MINILM)
    expected = SentenceTransformer(MINILM, device="cpu").encode(texts)
    np.testing.assert_allclose(model.embed(texts), expected, atol=1e-4)
    rounded = model.embed(texts, precision="int8")
    assert 0.995 < np.sum(rounded * expected, axis=1).min() < 0.999999
    np.testing.assert_array_equal(model.embed(texts[2:3], precision="int8"), rounded[2:3])


def test_data_frames_are_searched(tmp_path):
    encoders.save("bert", tmp_path)
    corpus, queries = pd.DataFrame({"text": ["a cat", "the fog"]}), pd.DataFrame({"id": [1], "query": ["the fog"]})
    assert plait.load(tmp_path).search(corpus, queries)[0]["hits"][0]["line"] == 2
