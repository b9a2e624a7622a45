"""Models from text to text agree with `transformers`, read any length, and learn on."""

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import try_to_load_from_cache

import plait
import plait.plots
from fixtures import sequences, transducers
from running import run

TEXTS = ["The cat sees a dog.", "good café", "rain and fog"]
T5 = "google-t5/t5-small"


def languages(variant, tokenizer):
    """As plait is told them, and as `transformers` is."""
    if "m2m" not in variant:
        return {}, {}
    if "nllb" in variant:
        return {"language": "eng", "into": "deu_Latn"}, {
            "forced_bos_token_id": tokenizer.convert_tokens_to_ids("deu_Latn")
        }
    return {"language": "en", "into": "de"}, {"forced_bos_token_id": tokenizer.get_lang_id("de")}


def generated(model, tokenizer, texts, **options):
    ids = (model.generate(torch.tensor([tokenizer.encode(text)]), **options)[0].tolist() for text in texts)
    kept = (
        [i for i in own[1:] if i < len(tokenizer.encoder)] if hasattr(tokenizer, "get_lang_id") else own for own in ids
    )
    return [" ".join(tokenizer.decode(own, skip_special_tokens=True).split()) for own in kept]


@pytest.mark.parametrize("variant", transducers.TRANSLATORS)
def test_logits_and_searches_are_those_of_transformers(variant, tmp_path):
    theirs, tokenizer = transducers.translator(variant, tmp_path)
    model, (named, forced) = plait.load(tmp_path), languages(variant, tokenizer)
    source, target, network = tokenizer.encode(TEXTS[0]), list(range(2, 22)), model._task.network
    assert network.source_ids(TEXTS[0], named.get("language"), named.get("into")) == source
    logits = network.writer.logits(network.writer(target, network.remember(source))[0]).numpy()
    expected = theirs(torch.tensor([source]), decoder_input_ids=torch.tensor([target])).logits[0]
    np.testing.assert_allclose(logits, expected.detach(), atol=1e-4)
    for beam in 1, 3:
        expected = generated(theirs, tokenizer, TEXTS, num_beams=beam, max_length=9 + len(forced), **forced)
        assert model.predict(TEXTS, beam=beam, max_length=8, **named) == expected


@pytest.mark.parametrize(
    "settings",
    [
        {"num_beams": 3, "no_repeat_ngram_size": 2, "forced_bos_token_id": 0, "min_length": 6, "length_penalty": 2.0},
        {"num_beams": 2, "early_stopping": True, "repetition_penalty": 1.5, "renormalize_logits": True},
        {
            "repetition_penalty": 3.0,
            "suppress_tokens": list(range(4, 100)),
            "bad_words_ids": [[i] for i in range(100, 200)],
        },
    ],
)
def test_the_models_own_settings_are_followed(settings, tmp_path):
    theirs, tokenizer = transducers.translator("bart", tmp_path)
    plain = plait.load(tmp_path).predict(TEXTS, max_length=11)
    theirs.generation_config.update(max_length=12, **settings)
    theirs.generation_config.save_pretrained(tmp_path)
    assert plain != plait.load(tmp_path).predict(TEXTS) == generated(theirs, tokenizer, TEXTS)


def test_early_stopping_may_be_asked_for(tmp_path):
    theirs, tokenizer = transducers.translator("bart", tmp_path)
    theirs.final_logits_bias[0, tokenizer.eos_token_id] = 4.5  # So that texts end at many lengths.
    theirs.generation_config.update(max_length=12, num_beams=3, length_penalty=2.0)
    theirs.save_pretrained(tmp_path)
    model = plait.load(tmp_path)
    expected = generated(theirs, tokenizer, TEXTS, early_stopping=True)
    assert model.predict(TEXTS) != model.predict(TEXTS, early_stopping=True) == expected


def test_a_line_past_the_window_is_answered_in_pieces_and_the_user_is_told(tmp_path):
    transducers.translator("t5", tmp_path / "m", n_positions=32)
    halves = ["The cat sees a dog in the rain.", "And so was the soup, and fog."]
    status, output, errors = run(
        tmp_path, "predict m --prompt 'so: ' --max-length 4", f"{' '.join(halves)}\n\n".encode()
    )
    expected = " ".join(plait.load(tmp_path / "m").predict([f"so: {half}" for half in halves], max_length=4))
    assert (status, output) == (0, f"{expected}\n\n") and "answered in 2 pieces" in errors


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "say --language and --into"), ({"language": "eng", "into": "dut"}, "such as deu_Latn")],
)
def test_a_model_of_many_languages_must_be_told_them(options, message, tmp_path):
    transducers.translator("m2m_100 as nllb", tmp_path)
    with pytest.raises(plait.InputError, match=message):
        plait.load(tmp_path).predict(TEXTS, **options)


@pytest.mark.parametrize(("variant", "lora"), [("t5 as flan", 8), ("marian", 0)])
def test_it_learns_on_and_remembers_its_prompt(variant, lora, tmp_path):
    transducers.translator(variant, tmp_path / "base")
    pairs = [("rain", "the fog"), ("soup", "the oven"), ("goal", "the match")]
    options = {
        "base": tmp_path / "base",
        "lora": lora,
        "lr": 0.01 if lora else 0.02,
        "epochs": 60,
        "batch_size": 3,
        "prompt": "so ",
    }
    plait.train("translate", pairs * 2, pairs, output=tmp_path / "model", patience=99, **options)
    model = plait.load(tmp_path / "model")
    assert model.predict(list(dict(pairs))) == list(dict(pairs).values())
    model.export(tmp_path / "out", "transformers")
    theirs, tokenizer = (
        kind.from_pretrained(tmp_path / "out")
        for kind in (transformers.AutoModelForSeq2SeqLM, transformers.AutoTokenizer)
    )
    assert generated(theirs, tokenizer, ["so rain"], max_length=20) == ["the fog"]
    plait.plots.report(model, sequences.phrases(3, 1), tmp_path / "report.html", max_length=5)
    assert "The largest mistakes" in (tmp_path / "report.html").read_text()


def test_bart_classifies_by_its_last_state(tmp_path):
    kind = transformers.AutoModelForSequenceClassification
    theirs, tokenizer = transducers.translator("bart", tmp_path, kind=kind, num_labels=3)
    expected = theirs(torch.tensor([tokenizer.encode("a dog", "fog")])).logits[0].softmax(0).tolist()
    [(_, found)] = plait.load(tmp_path).predict([("a dog", "fog")], probabilities=True)
    assert list(found.values()) == pytest.approx(expected, abs=1e-4)


def test_a_real_model_agrees_too_and_nearly_so_in_int8():
    if not isinstance(try_to_load_from_cache(T5, "model.safetensors"), str):
        pytest.skip(f"{T5} is not in the hub's cache; plait.load puts it there")
    theirs, tokenizer = (
        kind.from_pretrained(T5) for kind in (transformers.AutoModelForSeq2SeqLM, transformers.AutoTokenizer)
    )
    texts, model = ["translate English to German: The house is small."], plait.load(T5)
    assert model.predict(texts) == generated(theirs, tokenizer, texts) == model.predict(texts, precision="int8")
