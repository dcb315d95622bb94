"""Headless Chromium, and tabs that note every complaint of the browser and every request."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

PATIENCE = 90_000  # milliseconds
OFF_THE_NETWORK = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
DESK = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 375, "height": 740}, "has_touch": True, "is_mobile": True}

expect.set_options(timeout=PATIENCE)


@contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH. `make dev` installs it."
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=OFF_THE_NETWORK) as b,
    ):
        yield b


@contextmanager
def tab(browser, origin, token=None, *, failing=(), **options):
    """Fails on a request to another site, or on any error but a failed request whose message holds one of `failing`."""
    complaints, requests = [], []
    with browser.new_context(**DESK | options) as context:
        context.set_default_timeout(PATIENCE)
        context.on("console", lambda message: complaints.append(f"{message.text} {message.location['url']}"))
        context.on("weberror", lambda error: complaints.append(str(error.error.stack)))
        context.on("request", lambda request: requests.append(request.url))
        page = context.new_page()
        page.goto(f"{origin}/#token={token}" if token else f"{origin}/")
        if token:
            page.get_by_role("navigation").wait_for()
        try:
            yield page
        except BaseException:
            print(*complaints, page.locator("body").inner_text(), sep="\n")
            raise

    def is_foreseen(complaint):
        return complaint.startswith("Failed to load resource") and any(each in complaint for each in failing)

    assert all(map(is_foreseen, complaints)), complaints
    assert requests
    assert all(url.startswith(f"{origin}/") for url in requests), requests


def go(page, route):
    page.evaluate("route => new Promise(done => { onhashchange = done; location.hash = route })", route)


def card(page, node):
    return page.get_by_role("listitem", name=node, exact=True)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)
