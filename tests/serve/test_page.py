"""The page, in a real browser at a phone's width."""

import base64
import os

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

import plait
from fixtures.browsing import MARKUP, PHONE, chromium
from fixtures.serving import MODELS, serving

browser = pytest.fixture(chromium, scope="module", name="browser")

ASKED = {
    "parse": (["The cat sees a dog."], "svg .relation"),
    "tag": (["Ada Lovelace flew to Paris ."], "mark"),
    "classify": (["what about the rain or the fog?"], ".scored"),
    "trees": (["(_ (_ a) (_ gem))"], ".bar"),
    "table": (["150", "0.5", "clay"], ".bar"),
    "lm": (["the cat sleeps"], ".scored small"),
    "vectors": (["cat"], ".bar"),
    "translate": (["eins zwei"], ".large"),
    "handwriting": (["LT"], "svg path"),
    "answer": (["Who sees?", "The cat sees a dog."], "mark"),
    "embedder": (["The cat"], ".large"),
    "image": (MODELS / "bar0.png", ".bar"),
    "caption": (MODELS / "bar1.png", ".large"),
    "transcribe": (MODELS / "tune.flac", ".large"),
    "whisper": (MODELS / "tune.flac", "td"),
}


def found(browser, selector):
    return WebDriverWait(browser, 60, 0.02).until(lambda _: browser.find_elements(By.CSS_SELECTOR, selector))


def choose(browser, address, name):
    browser.get(address)
    index = next(i for i, option in enumerate(found(browser, "option")) if option.text.startswith(f"{name} ("))
    Select(found(browser, "#model")[0]).select_by_index(index)


def ask(browser, texts):
    for box, text in zip(found(browser, "#fields :is(input, textarea)"), texts, strict=False):
        box.send_keys(text)
    box.send_keys(Keys.CONTROL, Keys.ENTER)


def settled(browser):
    """The page's text, once it is seen to fit, to have run nothing of the user's, and to have logged no error."""
    found(browser, "#status:empty")
    assert browser.execute_script("return document.documentElement.scrollWidth") <= PHONE["width"]
    assert browser.title == "plait" and not browser.get_log("browser") and not found(browser, "#error")[0].text
    if folder := os.environ.get("PLAIT_SCREENSHOTS"):
        browser.save_screenshot(f"{folder}/{len(os.listdir(folder)):02}.png")
    return found(browser, "main")[0].text


@pytest.mark.parametrize("name", ASKED)
def test_each_task_has_its_view(name, browser, address):
    given, selector = ASKED[name]
    choose(browser, address, name)
    ask(browser, given) if isinstance(given, list) else found(browser, "#file")[0].send_keys(str(given))
    assert found(browser, f"#answer {selector}") and "undefined" not in settled(browser)


@pytest.mark.parametrize("name", ["parse", "tag", "classify", "lm"])
def test_a_user_s_text_stays_text(name, browser, address):
    choose(browser, address, name)
    ask(browser, [" ".join(MARKUP)])
    [answer] = found(browser, "#answer:not(:empty)")
    assert "script" in settled(browser) and not answer.find_elements(By.CSS_SELECTOR, "script, img, style")


def test_a_chat_goes_on_from_its_earlier_turns(browser, address):
    choose(browser, address, "chat")
    ask(browser, ["<b>cat"])
    assert found(browser, ".assistant:not(:empty)") and "<b>cat" in settled(browser)
    browser.execute_script("const plain = fetch; window.fetch = (path, own) => plain(path, (window.sent = own))")
    ask(browser, ["dog"])
    found(browser, "#status:empty")
    roles = browser.execute_script("return JSON.parse(sent.body).messages.map(message => message.role)")
    assert roles == ["user", "assistant", "user"]
    browser.get_log("browser")  # So small a model's window may be full by now.


def test_a_dropped_table_comes_back_with_its_answers(browser, address, served):
    choose(browser, address, "classify")
    browser.execute_script(
        """const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([arguments[0]], "tickets.csv"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));""",
        "id,text\n<b>1</b>,rain and fog\n",
    )
    [label] = plait.load(served / "classify.plait").predict(["rain and fog"])
    assert [cell.text for cell in found(browser, "#answer td")[:3]] == ["<b>1</b>", "rain and fog", label]
    assert found(browser, "#answer a")[0].get_attribute("download") == "tickets-answers.csv" and settled(browser)


def test_a_table_that_cannot_be_read_brings_up_the_choices(browser, address, tmp_path):
    (path := tmp_path / "old.csv").write_text("text\ncrème brûlée\n", encoding="cp1252")
    choose(browser, address, "classify")
    found(browser, "#file")[0].send_keys(str(path))
    assert "--encoding" in found(browser, "#error:not(:empty)")[0].text
    found(browser, "[name=encoding]")[0].send_keys("cp1252")
    found(browser, "#file")[0].send_keys(str(path))
    assert found(browser, "#answer td")[0].text == "crème brûlée"
    browser.get_log("browser")


def test_the_keyboard_alone_signs_in_asks_and_is_told_of_a_mistake(browser):
    token = base64.b64encode(os.urandom(15)).decode()
    with serving(MODELS / "trees-treelstm-1.plait", PLAIT_TOKEN=token) as (address, _):
        browser.get(address)
        found(browser, "#sign-in:not([hidden])")
        ActionChains(browser).send_keys(Keys.TAB, Keys.TAB, token, Keys.ENTER).perform()
        found(browser, "#ask:not([hidden])")
        ActionChains(browser).send_keys(Keys.TAB, Keys.TAB, "(_ (_ a)", Keys.TAB, Keys.ENTER).perform()
        assert "bracket" in found(browser, "#error:not(:empty)")[0].text
    browser.get_log("browser")
