"""The server as a user starts it, and its page in a real browser."""

import os
import re
import signal
import socket
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from browser import CHROMIUM, chromium, explorer, load, settle, show
from commands import error_of

from losskit.explorer import server

NAMES = "<script>alert(1)</script>", "$$x$$", '<img src=x onerror="alert(2)">'
VIEWS = "Confidence", "Slopes", "Softmax", "Race"
IS_DRAWN = """canvas => {
    if (canvas.offsetWidth < 250 || canvas.offsetWidth > innerWidth) return false;
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.some((red, n) => n % 4 === 0 && red < 100 && data[n + 3] > 0);
}"""


@pytest.fixture(scope="module")
def address():
    # Settings meant for some other Bokeh server must not open this one up, or put it online.
    others = {"BOKEH_ALLOW_WS_ORIGIN": "*", "BOKEH_RESOURCES": "cdn"}
    with explorer(*NAMES, "--no-browser", env=os.environ | others) as (_, address):
        yield address


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("there is no chromium on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, address):
    """A page that must raise no error, open no dialog and ask nothing of any other server."""
    with browser.new_context() as context:
        page, troubles = context.new_page(), []
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: line.type == "error" and troubles.append(line.text))
        elsewhere = re.compile(f"^(?!{re.escape(address)})http")
        page.route(elsewhere, lambda route: (troubles.append(route.request.url), route.abort()))
        load(page, address)
        yield page
        assert troubles == []


def figures(section):
    settle(section.page)
    return section.locator(".figure").all_inner_texts()


def test_by_keyboard_alone_with_names_that_stay_text(page):
    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        settle(page)

    confidence = page.get_by_role("region", name="Confidence")
    assert figures(confidence)[0] == "0.1625"
    press(*["Tab"] * 5, *["ArrowLeft"] * 35)
    assert confidence.locator(".value").all_inner_texts() == ["0.500", "0.333", "0.167"]
    assert figures(confidence)[0] == "0.6931"
    press("Tab", "Tab", "Tab", "ArrowRight", "ArrowRight", "Tab", "Space")
    assert figures(confidence)[0] == "0.0101"
    assert confidence.get_by_role("slider", name=NAMES[2]).input_value() == "0.99"
    assert f"The target is 1 for {NAMES[2]}" in confidence.inner_text()

    press(*["Shift+Tab"] * 6, "Enter")
    softmax = page.get_by_role("region", name="Softmax")
    softmax.wait_for()
    (before,) = figures(softmax)
    press(*["Tab"] * 6, "Enter")
    assert float(figures(softmax)[0]) < float(before)
    assert softmax.get_by_role("rowheader").all_inner_texts() == list(NAMES)
    assert page.locator("main img, main script").count() == 0


def test_slopes_and_large_logits(page):
    slopes = show(page, "Slopes")
    slopes.get_by_role("button", name="Confidently wrong").click()
    assert figures(slopes) == ["\N{MINUS SIGN}0.9900", "\N{MINUS SIGN}0.0196"]

    softmax = show(page, "Softmax")
    near_0 = figures(softmax)
    softmax.get_by_role("button", name="Logits near 500").click()
    assert figures(softmax) == near_0
    assert softmax.get_by_role("slider").first.input_value() == "501"


def test_the_race_runs_live(page):
    race = show(page, "Race")
    race.get_by_role("button", name="Start").click()
    race.get_by_text("90% by step").first.wait_for()
    race.get_by_role("button", name="Pause").click()
    cross_entropy, mse = (float(text.partition("%")[0]) for text in figures(race))
    assert cross_entropy > 80 > mse
    race.get_by_role("radio", name="XOR").check()
    race.get_by_role("radio", name="Adam").check()
    settle(page)
    assert "Step 0 of" in race.inner_text()
    assert race.locator(".value").inner_text() == "0.01"


def test_every_view_is_drawn_and_fits_a_narrow_screen(page):
    page.set_viewport_size({"width": 340, "height": 700})
    for view in VIEWS:
        for chart in show(page, view).locator(".charts > div").all():
            canvas = chart.locator("canvas").first.element_handle()
            page.wait_for_function(IS_DRAWN, arg=canvas)
        page.wait_for_function("document.documentElement.scrollWidth <= innerWidth")


def test_the_websocket_takes_only_the_pages_own_origin(address):
    place = urlsplit(address)

    def status(origin):
        headers = {
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": "A" * 22 + "==",
            "Origin": origin,
        }
        with closing(HTTPConnection(place.netloc)) as connection:
            connection.request("GET", "/ws", headers=headers)
            return connection.getresponse().status

    assert status(f"http://{place.netloc}") == status(f"http://localhost:{place.port}") == 101
    assert status("http://example.invalid") == status(f"http://localhost:{place.port + 1}") == 403


def test_the_server_listens_on_loopback_only():
    with server._listen(0) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


def test_opening_the_browser_and_ending_on_ctrl_c(browser, tmp_path):
    opened = tmp_path / "opened"
    stand_in = f"sh -c 'echo %s > {opened}'"
    with explorer(env=os.environ | {"BROWSER": stand_in}) as (process, address):
        page = browser.new_page()
        load(page, address)
        assert page.get_by_role("slider", name="Coral").input_value() == "0.1"
        assert opened.read_text().strip() == address
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)
        assert (process.returncode, re.sub("Compiling.*\n", "", errors)) == (0, "")
        page.get_by_text("The connection has ended").wait_for()


def test_a_busy_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} is in use" in error_of("explore", "--port", port)


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["a,b"], "two classes or more"), ("aba", "given 2 times"), ("abcdefghi", "room for 8")],
)
def test_bad_class_names(names, cause):
    assert cause in error_of("explore", *names)


def test_missing_bokeh_names_the_cure(monkeypatch):
    monkeypatch.setitem(sys.modules, "bokeh", None)
    assert 'pip install ".[plot]"' in error_of("explore")
