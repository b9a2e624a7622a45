"""The task `lm` with a pretrained model: scores, surprisal, minimal pairs and generation."""

import io
import json
import math

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import plait
from fixtures import decoders, encoders
from running import printed

LINES = ["The cat sees a dog.", "Good", f"The cat sees 2 cafés {decoders.END}"]
PAIRS = [
    {"sentence_good": good, "sentence_bad": bad, "field": field}
    for good, bad, field in [
        ("The cat sees a dog.", "The cat see a dog.", "agreement"),
        ("The dogs see a cat.", "The dogs sees a cat.", "agreement"),
        ("A cat sees", "Sees a cat zqx", "order"),
        ("Good", "Good", "order"),
    ]
]


@pytest.fixture(scope="module", params=["gpt2", "mistral"])
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return folder, *decoders.save(request.param, folder)


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    decoders.save("gpt2", folder := tmp_path_factory.mktemp("gpt2"))
    return folder


def ids_of(tokenizer, text):
    return tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)


def log_probability(model, ids):
    return decoders.logs_of(model, [0, *ids])[range(len(ids)), ids].sum()


def test_a_line_has_the_plain_sum_over_its_subwords(saved):
    folder, model, tokenizer = saved
    logs = [log_probability(model, ids_of(tokenizer, line)) for line in LINES]
    untidy = ["  The cat  sees a dog. ", "Good", LINES[2].replace("é", "e\u0301")]
    np.testing.assert_allclose(
        plait.load(folder).predict([*untidy, ""]), np.array([*logs, 0]) / math.log(10), atol=1e-4
    )
    tokens = sum(len(ids_of(tokenizer, line)) for line in LINES)
    scores = plait.load(folder).evaluate([*LINES, " "])
    assert scores["tokens"] == tokens and scores["perplexity"] == pytest.approx(math.exp(-sum(logs) / tokens), 1e-4)


def test_a_word_gets_the_probability_that_it_has_ended(saved):
    """So the words of a line add up to the probability of its subwords, and then of white space or the end."""
    folder, model, tokenizer = saved
    letter = ids_of(tokenizer, "a")
    ends = [0] + [i for i in range(len(tokenizer)) if tokenizer.decode([*letter, i])[1:2] in list(" \t\n\r\v\f")]

    def bits_up_to(words):
        ids = ids_of(tokenizer, " ".join(words))
        return -(
            log_probability(model, ids) + np.logaddexp.reduce(decoders.logs_of(model, [0, *ids])[-1, ends])
        ) / math.log(2)

    for line, answer in zip(LINES, plait.load(folder).predict(LINES, words=True), strict=True):
        words, bits, unknown = zip(*answer, strict=True)
        assert list(words) == line.split() and not any(unknown)
        np.testing.assert_allclose(np.cumsum(bits), [bits_up_to(words[: n + 1]) for n in range(len(words))], atol=1e-3)


def test_a_text_past_the_window_is_scored_in_windows_that_overlap(saved):
    folder, model, tokenizer = saved
    text, half = "The cat sees a dog. Good cafés. " * 12, decoders.WINDOW // 2
    ids, [logs] = ids_of(tokenizer, text), plait.pretrained.load(folder).subword_scores([text])
    assert len(logs) == len(ids) > 2 * decoders.WINDOW
    for place, (token, log) in enumerate(zip(ids, logs, strict=True)):
        context = ids[max(0, place // half - 1) * half : place]
        assert log == pytest.approx(decoders.logs_of(model, [0, *context])[-1, token], abs=1e-4)
    assert len(plait.load(folder).predict([text], words=True)[0]) == len(text.split())


def test_the_next_subwords(saved):
    folder, model, tokenizer = saved
    logs = decoders.logs_of(model, [0, *ids_of(tokenizer, "The cat")])[-1]
    [found] = plait.load(folder).predict(["The cat "], next=5)
    np.testing.assert_allclose(list(found.values()), np.exp(np.sort(logs)[:-6:-1]), atol=1e-5)


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "mpnet", "electra", "modernbert"])
def test_a_masked_model_hides_the_rest_of_the_word_too(family, tmp_path):
    model, line = encoders.save(family, tmp_path, transformers.AutoModelForMaskedLM), "Thecats see, too"
    tokenizer = encoders.tokenizer_of(family)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    encoding, logs = tokenizer.encode(line), []
    for place, word in list(enumerate(encoding.word_ids))[1:-1]:
        hidden = [i >= place and other == word for i, other in enumerate(encoding.word_ids)]
        logs.append(decoders.logs_of(model, np.where(hidden, 4, encoding.ids).tolist())[place, encoding.ids[place]])
    loaded = plait.load(tmp_path)
    assert loaded.predict([line]) == pytest.approx([sum(logs) / math.log(10)], abs=1e-4)
    [words, longer] = loaded.predict([line, "a cat 猫 " * 12], words=True)
    assert sum(word.surprisal for word in words) == pytest.approx(-sum(logs) / math.log(2), abs=1e-3)
    assert [word.unknown for word in longer] == [False, False, family != "roberta"] * 12
    with pytest.raises(plait.InputError, match="masked words"):
        loaded.generate("a")


def test_an_encoder_with_no_head_is_no_language_model(tmp_path):
    encoders.save("bert", tmp_path)
    assert plait.load(tmp_path).task == "embed"
    with pytest.raises(plait.InputError, match="no head"):
        plait.train("lm", LINES, base=tmp_path)


def test_surprisal_carries_the_other_columns_along(gpt2, tmp_path):
    stimuli = pd.DataFrame({"item": [1, 2], "word": ["=x", "a, b"], "stimulus": LINES[:2]})
    stimuli.to_csv(tmp_path / "stimuli.csv", index=False)
    table = pd.read_csv(
        io.StringIO(printed("predict", gpt2, tmp_path / "stimuli.csv", "--text", "stimulus", "--words")), sep="\t"
    )
    assert list(table) == ["line", "position", "word", "surprisal", "unknown", "item", "input_word"]
    assert table[["line", "item", "input_word"]].values.tolist() == [[1, 1, "'=x"]] * 5 + [[2, 2, "a, b"]]
    expected = [word.surprisal for line in plait.load(gpt2).predict(LINES[:2], words=True) for word in line]
    np.testing.assert_allclose(table["surprisal"], expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["pretrained", "ngram"])
def test_minimal_pairs(kind, gpt2, tmp_path):
    model = plait.load(gpt2) if kind == "pretrained" else plait.train("lm", encoders.TEXTS, arch="ngram")
    right = [model.predict([pair["sentence_good"]]) > model.predict([pair["sentence_bad"]]) for pair in PAIRS]
    expected = {"accuracy": 25 * sum(right), "pairs": 4, "ties": 1}
    by_field = {
        "accuracy:agreement": 50 * sum(right[:2]),
        "pairs:agreement": 2,
        "accuracy:order": 50 * right[2],
        "pairs:order": 2,
    }
    (tmp_path / "pairs.jsonl").write_text("".join(json.dumps(pair) + "\n" for pair in PAIRS))
    pd.DataFrame(PAIRS).set_axis(["a", "b", "c"], axis=1).to_csv(tmp_path / "pairs.csv")
    assert any(right) and model.evaluate(PAIRS) == expected
    assert model.evaluate(tmp_path / "pairs.jsonl", by="field") == expected | by_field
    assert model.evaluate(tmp_path / "pairs.csv", good="a", bad="b", by="c") == expected | by_field
    assert "perplexity" in model.evaluate(tmp_path / "pairs.jsonl", text="sentence_good")
    comparison = plait.compare(model, gpt2, tmp_path / "pairs.jsonl", by="field")
    assert (comparison.measure, comparison.a, comparison.caveat) == ("accuracy", expected["accuracy"], None)
    plait.plots.report(model, tmp_path / "pairs.jsonl", tmp_path / "pairs.html", by="field")
    assert "4 pairs" in (tmp_path / "pairs.html").read_text()
    for data, options, message in [
        (tmp_path / "pairs.csv", {"good": "a"}, "--good and --bad"),
        (tmp_path / "pairs.jsonl", {"by": "none"}, "no column 'none' for --by"),
        ([*PAIRS, {"sentence_good": "a", "sentence_bad": " "}], {}, "no bad sentence"),
        (LINES, {"by": "field"}, "minimal pairs"),
    ]:
        with pytest.raises(plait.InputError, match=message):
            model.evaluate(data, **options)


def test_a_report_and_a_summary(gpt2, tmp_path):
    plait.plots.report(gpt2, LINES, tmp_path / "text.html")
    assert "most surprising words" in (tmp_path / "text.html").read_text()
    assert f"{transformers.AutoModel.from_pretrained(gpt2).num_parameters():,}" in printed("info", gpt2)


def test_greedy_text_is_that_of_transformers_in_a_batch_and_in_a_stream(saved):
    folder, model, tokenizer = saved
    loaded, prompts = plait.load(folder), ["The cat", "Good café"]
    ids = [
        model.generate(torch.tensor([tokenizer.encode(prompt)]), max_new_tokens=20, pad_token_id=0)
        for prompt in prompts
    ]
    expected = [tokenizer.decode(own[0], skip_special_tokens=True) for own in ids]
    assert loaded.generate(prompts=prompts, temperature=0, max_length=20) == expected
    assert (
        loaded.generate(prompts[0], top_k=1, max_length=20)
        == loaded.generate(prompts[0], top_p=1e-6, max_length=20)
        == expected[:1]
    )
    pieces = list(loaded.stream(prompts[0], seed=3, max_length=20))
    assert len(pieces) > 10 and "".join(pieces) == loaded.generate(prompts[0], seed=3, max_length=20, count=2)[0]
    with pytest.raises(plait.InputError, match=f"from 1 to {decoders.WINDOW}"):
        loaded.generate("The cat sees a dog. " * 20)


def test_the_command_takes_a_file_of_prompts_and_converses(gpt2, tmp_path):
    (tmp_path / "prompts.txt").write_text("The cat\nGood\n")
    model, options = plait.load(gpt2), {"temperature": 0, "max_length": 5}
    flags = "--temperature", 0, "--max-length", 5
    lines = printed(
        "generate", gpt2, "--prompts", tmp_path / "prompts.txt", "--json", "--count", 2, *flags
    ).splitlines()
    expected = [{"prompt": prompt, "text": model.generate(prompt, **options)[0]} for prompt in ["The cat", "Good"]]
    assert list(map(json.loads, lines)) == [expected[0], expected[0], expected[1], expected[1]]
    messages = [{"role": "user", "content": "Good"}]
    [first] = model.generate("Good", chat=True, **options)
    messages += [{"role": "assistant", "content": first}, {"role": "user", "content": "a"}]
    [second] = model.generate(messages, chat=True, **options)
    assert printed("generate", gpt2, "--chat", *flags, stdin="Good\n\na\n") == f"{first}\n{second}\n"


def test_a_precision_holds_for_the_model_or_for_one_call(gpt2, tmp_path):
    exact, rounded = plait.load(gpt2).predict(LINES), plait.load(gpt2, precision="int8").predict(LINES)
    assert exact != rounded == plait.load(gpt2).predict(LINES, precision="int8") and rounded == pytest.approx(
        exact, 0.02
    )
