"""The report of every task, in a real browser."""

import base64
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from selenium.webdriver.common.by import By

import plait
from fixtures.browsing import MARKUP, PHONE, chromium
from fixtures.samples import SAMPLES
from plait import plots
from plait._training.scores import figure_of
from plait.tasks._registry import BUILT_IN
from running import run

MODELS = sorted((Path(__file__).parents[1] / "fixtures/models").glob("*.plait"))
browser = pytest.fixture(chromium, scope="module", name="browser")


def opened(browser, page):
    """Its text, once it is seen to fit a phone, to show every picture, and to ask for nothing outside itself."""
    browser.get(page.as_uri())
    assert browser.execute_script("return document.documentElement.scrollWidth") <= PHONE["width"]
    assert browser.execute_script("return [...document.images].every(image => image.naturalWidth > 0 && image.alt)")
    addresses = browser.execute_script(
        "return [...document.querySelectorAll('[src], [href]')].map(e => e.src || e.href)"
    )
    assert all(address.startswith("data:") for address in addresses)
    assert not browser.find_elements(By.TAG_NAME, "script") and not browser.get_log("browser")
    return browser.find_element(By.TAG_NAME, "main").text


def fields(browser, name):
    return [
        item.text for item in browser.find_elements(By.XPATH, f"//article//dt[.='{name}']/following-sibling::dd[1]")
    ]


def test_every_task_has_a_model_here():
    assert {path.name.partition("-")[0] for path in MODELS} == set(BUILT_IN)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_every_model_has_a_page(path, browser, tmp_path):
    model = plait.load(path)
    data = SAMPLES[model.task].write(tmp_path, share=0.1)["dev"]
    if "numbered" in path.name:  # Its classes have other names.
        data.write_bytes(data.read_bytes().replace(b"food", b"1").replace(b"sport", b"2").replace(b"weather", b"3"))
    plots.report(path, data, tmp_path / "page.html")
    text = opened(browser, tmp_path / "page.html")
    assert all(f"{name}\n{figure_of(score)}" in text for name, score in model.evaluate(data).items() if ":" not in name)
    assert "Learning curves" in text and "Pictures" in text and "does not say" not in text


def test_the_mistakes_are_the_most_confident_ones(browser, tmp_path):
    rows = [(f"{word} film {i}", label) for i in range(20) for word, label in [("good", "up"), ("bad", "down")]]
    model = plait.train("classify", rows, arch="linear")
    texts = ["good " * i + "bad so so so" for i in range(2, 17)]
    plots.report(model, [*rows, *((text, "down") for text in texts)], tmp_path / "page.html")
    answers = zip(texts, model.predict(texts, probabilities=True), strict=True)
    wrong = sorted(((shares["up"], text) for text, (label, shares) in answers if label == "up"), reverse=True)
    assert f"gets {len(wrong)} wrong" in opened(browser, tmp_path / "page.html") and len(wrong) > 10
    assert fields(browser, "Text") == [text for _, text in wrong[:10]]


@pytest.mark.parametrize("task", ["classify", "tag", "translate"])
def test_markup_stays_text(task, browser, tmp_path):
    def examples(answers):
        pairs = list(zip(MARKUP, answers, strict=True))
        return [[pair] for pair in pairs] if task == "tag" else pairs

    whole_words = {"tokens": "words"} if task == "translate" else {}
    model = plait.train(task, examples(MARKUP) * 20, epochs=6, **SAMPLES[task].small, **whole_words)
    plots.report(model, examples(MARKUP[1:] + MARKUP[:1]), tmp_path / "page.html")
    text = opened(browser, tmp_path / "page.html")
    assert all(piece in text for piece in MARKUP) and browser.title == f"A model for {task}"
    images = [image.get_attribute("src").partition(",")[2] for image in browser.find_elements(By.TAG_NAME, "img")]
    drawn = "".join(text for image in images for text in ElementTree.fromstring(base64.b64decode(image)).itertext())
    assert any(piece[:15] in drawn for piece in MARKUP)


def test_numbers_have_their_largest_errors(browser, tmp_path):
    rows = [{"x": i / 7, "label": i / 3} for i in range(60)]
    model = plait.train("table", rows, arch="linear", epochs=30)
    plots.report(model, [*rows, {"x": 0.5, "label": 99.5}], tmp_path / "page.html")
    assert "The largest mistakes" in opened(browser, tmp_path / "page.html")
    assert (fields(browser, "Row")[0], fields(browser, "Right")[0]) == ("x: 0.5", "99.5")


def test_analogies_from_a_file_of_vectors(browser, tmp_path):
    (tmp_path / "vectors").write_text("man 1 0 0\nking 1 1 0\nwoman 0 0 1\nqueen 0 1 1\ncat 0 -1 0\n")
    (tmp_path / "questions").write_text("man king woman queen\nman king woman cat\n")
    assert run(tmp_path, "report vectors questions -o page.html") == (0, "", "")
    assert "Learning curves" not in opened(browser, tmp_path / "page.html")
    assert (fields(browser, "Right"), fields(browser, "Model")) == (["cat"], ["queen"])


@pytest.mark.parametrize("output", ["data.html", "model.plait", "page.txt", "nowhere/page.html"])
def test_a_bad_output_is_refused_and_nothing_is_lost(output, tmp_path):
    shutil.copy(MODELS[-1], tmp_path / "model.plait")
    (tmp_path / "data.html").write_text("cat\tdog\t1\n")
    status, _, message = run(tmp_path, f"report model.plait data.html -o {output}")
    assert (status, message.count("\n")) == (2, 1) and output in message
    assert (tmp_path / "data.html").read_text() == "cat\tdog\t1\n" and plait.load(tmp_path / "model.plait")
