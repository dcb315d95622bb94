import pytest

from tests.page.browser import chromium


@pytest.fixture(scope="module")
def browser():
    """Playwright holds the thread's event loop, so it must not outlast the tests that use it."""
    with chromium() as browser:
        yield browser
