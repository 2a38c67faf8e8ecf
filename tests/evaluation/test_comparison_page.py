import pytest
from browsing import browser as browser

SPEAKER = "<script>document.title='run'</script>"
RECORDING = '"><img src=x>'


@pytest.fixture
def page(browser, cli, put, tmp_path):
    put("ref/calls/a.csv", (0, 10, SPEAKER), (10, 20, "=1+1"))
    put(f"ref/<i>talks/{RECORDING}.csv", (0, 20, "{{ 7 * 7 }}"))
    put("ref/calls/quiet.rttm")
    put("one/a.csv", (2, 15, "</style><b>"), (15, 20, "y"))
    put(f"one/{RECORDING}.csv", (0, 20, "x"))
    put("two/a.rttm", "SPEAKER broken")
    put("two/quiet.rttm", (0, 4, "x"))
    report = tmp_path / "report.html"
    done = cli("compare", tmp_path / "ref", f"<u>two={tmp_path / 'two'}", tmp_path / "one", "--html", report)
    assert done.returncode == 1
    with browser.new_page(viewport={"width": 1200, "height": 900}) as page:
        page.requested, page.complaints = [], []
        page.on("request", lambda request: page.requested.append(request.url))
        page.on("console", lambda message: page.complaints.append(message.text))
        page.goto(report.as_uri())
        yield page


def test_names_stay_text_and_nothing_is_fetched(page, tmp_path):
    for summary in page.locator("details:not([open]) summary").element_handles():
        summary.click()
    text = page.inner_text("body")
    assert all(name in text for name in (SPEAKER, "=1+1", RECORDING, "{{ 7 * 7 }}", "</style><b>", "<u>two"))
    assert page.locator("script, img, u").count() == 0
    assert (page.requested, page.complaints) == ([page.url], [])
    assert "a.rttm: line 1" in text
    assert str(tmp_path) not in page.content()


def test_charts_are_drawn_to_scale(page):
    assert "one has the lowest diarization error rate (DER), 17.50%" in page.inner_text(".lead")
    card = page.locator(".card", has=page.locator("h3", has_text="calls"))
    axis, bar = float(card.locator(".axis span").last.inner_text()), card.locator(".bar").first
    widths = [bar.locator(kind).bounding_box()["width"] for kind in (".miss", ".confusion")]
    assert [axis * width / bar.evaluate("bar => bar.clientWidth") for width in widths] == pytest.approx(
        [10, 25], rel=0.1
    )


def test_a_recording_shows_where_its_errors_lie(page):
    recording = page.locator("details", has_text="calls/a")
    recording.locator("summary").click()
    lane = recording.locator("svg.errors").first
    scale = 20 / lane.evaluate("svg => svg.viewBox.baseVal.width")

    def seconds(kind):
        box = lane.locator(kind).evaluate("path => ({x: path.getBBox().x, width: path.getBBox().width})")
        return [box["x"] * scale, (box["x"] + box["width"]) * scale]

    assert (seconds(".miss"), seconds(".confusion")) == ([0, 2], [10, 15])
    assert recording.locator(".matrix").first.locator("td.right").all_inner_texts() == ["8.0", "5.0"]
    assert "has no output" in recording.inner_text()


def test_a_phone_needs_no_sideways_scrolling(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_phone_shows_whole_names_beside_their_confusion(page):
    page.set_viewport_size({"width": 360, "height": 700})
    errors = page.locator("section", has=page.locator("h2", has_text="Errors"))
    name, confusion = errors.locator("th[scope]").first, errors.locator("th", has_text="Confusion")
    for label in (name, errors.locator(".label").first):
        label.evaluate("label => label.textContent = 'a_system_with_a_rather_long_name_of_its_own'")
        assert label.evaluate("label => label.scrollWidth <= label.clientWidth")
    edge = errors.locator(".scroll").evaluate("table => table.getBoundingClientRect().right")
    assert confusion.evaluate("cell => cell.getBoundingClientRect().right") <= edge
    before = name.bounding_box()["x"]
    assert errors.locator(".scroll").evaluate("table => (table.scrollLeft = 999, table.scrollLeft)") > 0
    assert name.bounding_box()["x"] == pytest.approx(before, abs=1)


def test_the_terms_are_explained(page):
    page.click("text=Every term is explained")
    terms = page.locator("#terms:target dt").all_inner_texts()
    assert {"DER", "Miss", "False alarm", "Confusion", "JER", "Collar", "p", "95% interval"} <= set(terms)
    assert "Real time" not in terms
