"""Playing, seeking and editing in Firefox, with real presses of the mouse and keys."""

import pytest
from browsing import firefox as firefox
from playing import usual as usual

LINES = """return [...document.querySelectorAll(".line")].map(
    (line) => `${line.querySelector(".name").textContent}: ${line.querySelector("p").textContent}`)"""


@pytest.mark.slow
def test_it_plays_seeks_and_edits(firefox, usual, tmp_path):
    from marionette_driver import By, Wait
    from marionette_driver.keys import Keys

    def find(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    def word(text):
        return firefox.find_element(By.XPATH, f"//p/span[.='{text}']")

    def mouse_at(element, across=0):
        return firefox.actions.sequence("pointer", "mouse").pointer_move(int(across), 0, origin=element)

    def keyboard():
        return firefox.actions.sequence("key", "keyboard")

    def until(condition):
        Wait(firefox, timeout=60).until(lambda _: condition())

    (path := tmp_path / "page.html").write_text(usual, encoding="utf-8")
    firefox.navigate(path.as_uri())
    until(find("#play").is_enabled)
    audio, waveform, length = find("audio"), find("#waveform"), float(find("#seeker").get_attribute("max"))
    mouse_at(waveform, waveform.rect["width"] * (8.7 / length - 0.5)).click().perform()
    assert audio.get_property("currentTime") == pytest.approx(8.7, abs=0.1)
    # Where there is no sound card, Firefox plays only what is muted.
    firefox.execute_script("arguments[0].muted = true", [audio])
    find("#play").click()
    until(lambda: audio.get_property("currentTime") > 9.5)
    keyboard().send_keys(" ").perform()
    until(lambda: audio.get_property("paused"))
    assert not audio.get_property("ended")
    assert not find("#unplayable").is_displayed()
    # One turn plays to its end, and stops there.
    word("Five.").click()
    keyboard().send_keys("a").perform()
    until(lambda: audio.get_property("paused") and audio.get_property("currentTime") > 17)
    assert (find("#time").text, find(".line span.current").text) == ("0:17", "Five.")

    mouse_at(word("One")).click().click().perform()
    keyboard().send_keys("<b>1 and" + Keys.ENTER).perform()
    mouse_at(word("two."), -8).pointer_down().pointer_move(8, 0, origin=word("Four.")).pointer_up().perform()
    keyboard().send_keys("3").perform()
    find("#find").click()
    keyboard().send_keys("six").perform()
    find("#replace-text").send_keys("Seven")
    find("#replace-all").click()
    mouse_at(waveform, waveform.rect["width"] / 3).click().perform()
    keyboard().send_keys("s" + Keys.DELETE).perform()
    find("#speakers input").click()
    keyboard().send_keys("Ann").perform()
    firefox.refresh()
    edited = ["Ann: <b>1 and", "C: two. Three.", "C: Four.", "C: Five.", "Ann: Seven."]
    assert firefox.execute_script(LINES) == edited
    assert find("#edit-state").text == "6 edits, not downloaded"
    keyboard().key_down(Keys.CONTROL).send_keys("z" * 6).key_up(Keys.CONTROL).perform()
    assert firefox.execute_script(LINES)[:2] == ["A: One two. Three.", "B: Four."]
