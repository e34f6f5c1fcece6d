import shutil
from pathlib import Path

import pytest
from command import samples

pytestmark = pytest.mark.browser

SCRIPT = "<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()


@pytest.fixture
def open_report(browser, run):
    """Run a command, open its report, and check what every report must do."""
    page = browser.new_page()
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)

    def open_report(arguments):
        assert run(arguments).code == 0
        alone = Path(shutil.copy("handful-out/report.html", "alone.html")).resolve().as_uri()
        page.goto(alone)
        for width in (1280, 320):
            page.set_viewport_size({"width": width, "height": 700})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.locator("script, img[onerror]").count() == 0
        assert [url for url in requests if not url.startswith("data:")] == [alone]
        assert errors == []
        return page

    yield open_report
    page.close()


def test_video(open_report):
    samples.film("film.mp4")
    page = open_report("pick film.mp4 -k 3")
    assert page.locator("#picks .card").count() == 3
    assert "random picks" in page.locator("#charts").text_content()
    page.locator("#timeline a circle").nth(1).click()
    assert "0:02.00 to 0:04.00" in page.locator(".card:target").inner_text()


def test_images(open_report):
    samples.photos("photos")
    broken = "<b>" + "long" * 50 + ".jpg"
    Path("photos", broken).touch()
    page = open_report("pick photos -k 3")
    assert page.locator("#picks img").count() == 3 * 5
    assert broken in page.locator("#skipped").inner_text()


def test_table(open_report):
    samples.table("t.csv", note=SCRIPT)
    page = open_report("pick t.csv -k 3")
    assert SCRIPT in page.locator("#pick-1").inner_text()
    assert page.locator("#uses tbody").count() == 5
    assert page.locator(".member:visible").count() == 0
    page.locator("#pick-2 summary").click()
    assert page.locator(".member:visible").count() == 4


def test_text(open_report):
    samples.texts("t.txt", [f"{topic} {SCRIPT} {'x' * 200}" for topic in samples.TOPICS])
    assert SCRIPT in open_report("pick t.txt -k 3").locator("#pick-1 .text").inner_text()


def test_a_million_rows(open_report):
    samples.blobs("x.npy", size=250_000)
    page = open_report("pick x.npy -k 4")
    assert page.locator("h1").inner_text() == "4 of 1,000,000 rows"
    assert Path("alone.html").stat().st_size < 200_000


def test_state(open_report, run):
    samples.photos("monday", ["red"])
    samples.photos("tuesday", ["green", "blue"])
    assert run("pick monday -k 3 --state s").code == 0
    page = open_report("pick tuesday --state s")
    assert page.locator("#picks .badge").count() == page.locator("#removed img").count() >= 2


def test_columns(open_report):
    samples.table("t.csv")
    Path("t.csv").write_text(Path("t.csv").read_text().replace("note", "<script>note</script>"))
    page = open_report("columns t.csv -k 2")
    assert page.locator("#columns tbody").count() == 2
    assert "<script>note</script>" in page.locator("#uses").inner_text()
