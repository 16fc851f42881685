"""Start `losskit explore`, and drive its page in headless Chromium."""

import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)


@contextmanager
def explorer(*arguments, env=None):
    """The server's process, and the address of its page."""
    command = [sys.executable, "-m", "losskit", "explore", "--port", "0", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    prepare = None if sys.platform == "win32" else _heed_ctrl_c
    with subprocess.Popen(command, env=env, preexec_fn=prepare, **pipes) as process:
        try:
            address = re.search(r"http://\S+", process.stdout.readline())
            assert address, process.stderr.read()
            yield process, address[0]
        finally:
            process.kill()


def _heed_ctrl_c():
    """A shell's background jobs ignore it, and their children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


def load(page, address):
    page.goto(address)
    page.wait_for_selector("form:not([inert]):visible")


def show(page, view):
    """Go to a view, and return its part of the page."""
    page.get_by_role("link", name=view).click()
    section = page.get_by_role("region", name=view)
    section.wait_for()
    return section


def settle(page):
    """Wait until every request has its answer."""
    page.wait_for_selector("body:not([aria-busy=true])")
