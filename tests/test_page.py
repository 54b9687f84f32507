"""The page, in Chromium; and its undo and corrections in Firefox too."""

import contextlib
import os
import re
import shutil
import threading

import pytest
from served import LETTERS, count_model, serving

import nextword

MARKUP = "x<img/src=x/onerror=document.title=1>"
LONG_TEXT = "".join(f"{line} {n}.\n" for n, line in enumerate(LETTERS.split(".\n") * 150))
OPTIONS, CHOSEN, FINDINGS = "#popup [role=option]", "[aria-selected=true]", "#underlines mark"


@pytest.fixture(scope="module")
def served(models, tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    paths = {
        "letters": count_model(root / "letters", LETTERS * 20, tokenizer="words"),
        "中文": count_model(root / "zh", "小猫喜欢鱼。\n小狗爱骨头。\n" * 5, tokenizer="char"),
        "markup": count_model(root / "markup", f"say {MARKUP}\n", tokenizer="space"),
        "gru": models("gru"),
    }
    return {name: nextword.load(path) for name, path in paths.items()}


@pytest.fixture(scope="module")
def address(served):
    with serving(served) as address:
        yield address


def find_browser(variable, *names):
    path = os.environ.get(variable) or next(filter(None, map(shutil.which, names)), None)
    return path or pytest.skip(f"{names[0]} is not on PATH, and {variable} is not set")


@pytest.fixture(scope="module")
def chromium():
    path = find_browser("CHROMIUM", "chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@contextlib.contextmanager
def opened(chromium, address, **device):
    """The page, which must raise no error, use no other host and fit its window."""
    from playwright.sync_api import expect

    with chromium.new_context(**device) as context:
        page, trouble = context.new_page(), []
        page.on("pageerror", trouble.append)
        page.on("request", lambda r: r.url.startswith(address) or trouble.append(r.url))
        page.expect = lambda selector: expect(page.locator(selector))
        page.goto(address)
        page.wait_for_selector(OPTIONS)
        yield page
        assert not trouble
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture
def page(chromium, address):
    with opened(chromium, address) as page:
        yield page


def accept(page, word):
    page.expect(f"{CHOSEN} span").to_have_text(word)
    page.keyboard.press("Tab")


def paste(page, text):
    page.context.grant_permissions(["clipboard-write"])
    page.evaluate("text => navigator.clipboard.writeText(text)", text)
    page.keyboard.press("Control+v")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_words_are_accepted_with_their_case_and_spaces_and_can_be_undone(page):
    page.keyboard.type('She said, "')
    for word in ("I", "am", "cold"):
        accept(page, word)
    page.keyboard.type('." 😀 To lon')
    accept(page, "London")
    page.keyboard.type(", then")
    page.expect("#text").to_have_value('She said, "I am cold." 😀 To London, then')
    press(page, "Control+z", "Control+z", "Control+z")
    page.expect("#text").to_have_value('She said, "I am cold." 😀 To lon')
    press(page, "Control+Shift+z")
    page.expect("#text").to_have_value('She said, "I am cold." 😀 To London')


def test_a_letter_after_an_accepted_word_begins_the_next_word(page):
    page.keyboard.type("To lon")
    accept(page, "London")
    page.keyboard.type("by train")
    page.expect("#text").to_have_value("To London by train")


def test_tab_neither_loses_typing_nor_inserts_a_stale_word(page):
    page.keyboard.type("the door\nthe wi")
    page.expect(CHOSEN).to_contain_text("wind")
    page.route("**/api/complete", lambda route: None)  # no more answers come
    press(page, "ArrowUp", "Tab", "End", "Tab", "s")
    page.expect("#text").to_have_value("the doors\nthe wi")
    press(page, "Escape", "Tab")
    page.expect("#text").not_to_be_focused()


def test_the_draft_settings_and_dismissed_words_survive_a_reload(page):
    page.keyboard.insert_text("Thanks for the reprot. The wnid blew.\n")
    page.expect(FINDINGS).to_have_text(["reprot", "wnid"])
    press(page, "F8")
    page.click(f"{OPTIONS}:has-text('Dismiss')")
    page.check("#surprise")
    page.reload()
    page.expect("#text").to_have_value("Thanks for the reprot. The wnid blew.\n")
    page.expect(FINDINGS).to_have_text(["wnid"])
    page.expect("#surprise").to_be_checked()
    page.click("#dismissed button")
    page.expect(FINDINGS).to_have_count(2)
    page.select_option("#model", "gru")
    page.reload()
    page.expect("#about").to_contain_text("recurrent")


def test_a_double_click_makes_one_correction(page):
    page.keyboard.insert_text("Thanks for the reprot.\nThe wnid blew.\n")
    page.expect(FINDINGS).to_have_count(2)
    press(page, "F8")
    page.dblclick(CHOSEN)
    page.keyboard.type("s")
    page.expect("#text").to_have_value("Thanks for the reports.\nThe wnid blew.\n")


def test_a_long_text_is_kept_whole_and_only_its_changes_are_sent(page):
    text = LONG_TEXT + "The report is a litle long.\n"
    assert len(text.split()) > 10_000
    paste(page, text)
    page.expect("#progress").to_contain_text("to proofread")
    page.expect("#progress").to_have_text("1 finding")
    sent = []
    page.on("request", lambda request: sent.append(request.post_data))
    press(page, "F8")
    page.expect(CHOSEN).to_be_in_viewport()
    accept(page, "little")
    press(page, "Control+End")
    page.keyboard.type("The wnid blew.")
    page.expect(FINDINGS).to_have_text(["wnid"])
    assert page.input_value("#text") == text.replace("litle", "little") + "The wnid blew."
    assert max(map(len, sent)) < 500
    page.expect(FINDINGS).to_be_in_viewport()


def test_generation_is_one_undoable_edit_and_gives_way_to_typing(page, served, monkeypatch):
    page.fill("#temperature", "0")
    page.keyboard.type("It was a very beauti")
    page.click("#generate")
    page.expect("#text").to_have_value("It was a very beautiful day in London.")
    page.keyboard.type(" So")
    press(page, "Control+z", "Control+z")
    page.expect("#text").to_have_value("It was a very beauti")

    typed = threading.Event()
    pieces = (piece for piece in ("ful", " day") if piece == "ful" or typed.wait(20))
    monkeypatch.setattr("nextword.web.routes.continue_text", lambda *_: pieces)
    page.click("#generate")
    page.expect("#popup").to_have_text("ful")
    page.keyboard.type("fied thing")
    typed.set()
    page.expect("#generate").to_have_text("Write on for me")
    page.expect("#text").to_have_value("It was a very beautified thing")


def test_a_late_answer_of_the_previous_model_is_not_shown(page):
    held = []
    page.route("**/api/complete", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/complete"):
        page.keyboard.type("t")
    page.select_option("#model", "markup")
    page.fill("#text", "<b>x</b> say ")
    page.expect(f"{CHOSEN} span").to_have_text(MARKUP)
    held[0].fulfill(json={"completions": [{"text": "stale", "start": 0, "end": 1, "prob": 1}]})
    accept(page, MARKUP)
    page.expect("#text").to_have_value(f"<b>x</b> say {MARKUP}")
    assert page.locator("img, b").count() == 0 and page.title() == "nextword"


def test_the_page_explains_failures_and_recovers(chromium, served):
    with contextlib.ExitStack() as first_server:
        address = first_server.enter_context(serving(served))
        with opened(chromium, address) as page:
            first_server.close()
            page.keyboard.type("The wnid blew. A very beau")
            page.expect("#problem").to_contain_text("not answering")
            page.route("**/api/check", lambda route: route.fulfill(status=500), times=1)
            with serving(served, int(address.split(":")[-1])):
                page.expect("#problem").to_contain_text("had an error")
                page.expect(FINDINGS).to_have_text(["wnid"])
                page.expect(CHOSEN).to_contain_text("beautiful")
                page.expect("#problem").to_be_empty()


def test_by_touch_on_a_phone_with_its_keyboard_showing(chromium, address):
    phone = dict(viewport={"width": 390, "height": 380}, has_touch=True, is_mobile=True)
    with opened(chromium, address, **phone) as page:
        page.keyboard.insert_text(LETTERS + "It was a very beau")
        page.expect(CHOSEN).to_contain_text("beautiful")
        page.expect("#popup").to_be_in_viewport(ratio=1)
        page.tap(CHOSEN)
        page.expect("#text").to_have_value(re.compile("very beautiful$"))
        page.expect("#text").to_be_focused()
        page.tap("#undo")
        page.expect("#text").to_have_value(re.compile("very beau$"))


def test_a_chinese_input_method_is_not_interrupted(page):
    page.select_option("#model", "中文")
    page.focus("#text")
    session, sent = page.context.new_cdp_session(page), []
    page.on("request", lambda request: sent.append(request.post_data))
    session.send("Input.imeSetComposition", dict(text="xiaomao", selectionStart=7, selectionEnd=7))
    page.expect("#popup").to_be_hidden()
    session.send("Input.insertText", {"text": "小猫"})
    accept(page, "喜")
    page.expect("#text").to_have_value("小猫喜")
    assert sent and not any("xiao" in body for body in sent)


def test_surprise_reads_across_a_line_break_and_gives_a_figure_at_the_caret(page):
    page.check("#surprise")
    page.fill("#text", "It was a very\nbeautiful")
    page.expect("#figure").to_have_text(re.compile(r"“beautiful”: (9\d|100)%"))


def test_neighbours_and_the_learning_curve(page, served):
    page.select_option("#model", "gru")
    page.fill("#word", "often")
    page.press("#word", "Enter")
    page.expect("#neighbours span >> nth=0").to_have_text("never")
    epochs = served["gru"].info()["curve"]["validation_perplexity"]
    page.expect("#curve circle").to_have_count(len(epochs))
    page.expect("#curve").to_contain_text(f"{epochs[-1][0]:,}training step")
    page.expect("#legend").to_contain_text(page.text_content("#about").split()[-1])


def test_undo_and_corrections_in_firefox(address):
    path = find_browser("FIREFOX", "firefox-esr", "firefox")
    from marionette_driver import By, Wait, keys, marionette

    firefox = marionette.Marionette(bin=path, headless=True, port=0, gecko_log="gecko.log")
    control, tab, f8 = keys.Keys.CONTROL, keys.Keys.TAB, keys.Keys.F8

    def wait_for(selector, property, expected):
        script = "return document.querySelector(arguments[0])?.[arguments[1]]"
        Wait(firefox, 30).until(
            lambda _: firefox.execute_script(script, [selector, property]) == expected,
            message=f"{selector} never had {expected!r}",
        )

    def type_keys(text, holding=None):
        actions = firefox.actions.sequence("key", "keyboard")
        if holding:
            actions.key_down(holding).send_keys(text).key_up(holding)
        else:
            actions.send_keys(text)
        actions.perform()

    try:
        firefox.start_session()
        firefox.navigate(address)
        firefox.find_element(By.ID, "text").click()
        type_keys("The wnid blew. A very beau")
        wait_for(f"{CHOSEN} span", "textContent", "beautiful")
        type_keys(tab + ".")
        wait_for(FINDINGS, "textContent", "wnid")
        type_keys(f8)
        firefox.find_element(By.CSS_SELECTOR, CHOSEN).click()
        wait_for("#text", "value", "The wind blew. A very beautiful.")
        for earlier in ("beautiful.", "beautiful", "beau"):
            type_keys("z", holding=control)
            wait_for("#text", "value", f"The wnid blew. A very {earlier}")
        firefox.find_element(By.ID, "redo").click()
        wait_for("#text", "value", "The wnid blew. A very beautiful")
    finally:
        firefox.cleanup()
