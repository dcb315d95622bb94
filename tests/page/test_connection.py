"""Signing in, and what the page says when it loses its token, the service or the store."""

import pytest
from playwright.sync_api import expect

from tests.page import scenes
from tests.page.browser import button, card, go, tab
from tests.page.stage import staged
from tests.unit.simulated import DB, HOSTS


@pytest.fixture(scope="module")
def stage():
    with staged(scenes.simulated(DB, "", HOSTS)[0]) as stage:
        yield stage


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    button(page, "Sign in").click()


def test_a_token_is_kept_as_asked_until_it_is_revoked(browser, stage):
    token = stage.api.token("vic", "viewer")
    with tab(browser, stage.api.url, failing=["401"]) as page:
        sign_in(page, "hacrm_wrong")
        expect(page.get_by_role("alert")).to_contain_text("token")
        sign_in(page, "hacrm_é…")
        expect(page.get_by_role("alert")).to_contain_text("That is not a token")

        page.goto(f"{stage.api.url}/#token={token}")
        expect(card(page, "alpha")).to_be_visible()
        assert token not in page.url
        page.reload()
        expect(card(page, "alpha")).to_be_visible()
        assert page.evaluate("localStorage.length") == 0
        button(page, "Sign out").click()
        assert page.evaluate("sessionStorage.length") == 0

        page.get_by_label("Remember").check()
        sign_in(page, token)
        expect(card(page, "alpha")).to_be_visible()
        assert page.evaluate("Object.values(localStorage)") == [token]
        stage.api.hactl("token", "revoke", "vic")
        expect(page.get_by_role("alert")).to_contain_text("revoked")
        expect(page.get_by_label("Token")).to_be_focused()
        expect(card(page, "alpha")).to_have_count(0)
        assert page.evaluate("localStorage.length") == 0


def test_a_hidden_tab_holds_no_connection(browser, stage):
    hide = "hidden => { Object.defineProperty(document, 'hidden', {value: hidden, configurable: true}) }"
    tell = "document.dispatchEvent(new Event('visibilitychange'))"
    with tab(browser, stage.api.url, stage.token) as page:
        page.evaluate(hide, True)
        with page.expect_event("requestfailed", lambda request: request.url.endswith("/v1/live")):
            page.evaluate(tell)
        page.evaluate(hide, False)
        with page.expect_request("**/v1/live"):
            page.evaluate(tell)
        expect(page.get_by_role("heading", level=1)).to_have_text("All is well")


def test_a_lost_service_or_store_is_marked_until_it_is_back(browser, stage):
    with tab(browser, stage.api.url, stage.token, failing=["net::ERR_", "503"]) as page:
        headline, banner = page.get_by_role("heading", level=1), page.get_by_role("alert")

        def is_marked(words):
            expect(banner).to_contain_text(f"Stale data. {words}")
            expect(headline).to_have_text("The present state is not known")
            expect(card(page, "alpha")).to_be_visible()

        stage.api.stop()
        is_marked("Not live. The service")
        stage.api.start()
        expect(headline).to_have_text("All is well")
        expect(banner).to_have_count(0)

        # A frozen service closes nothing, so only its silence tells.
        with stage.api_paused():
            is_marked("Not live. The service has gone silent.")
        expect(headline).to_have_text("All is well")

        stage.lose_the_store()
        is_marked("Store lost.")
        with page.expect_response(lambda response: "/v1/events" in response.url and response.status == 503):
            go(page, "#/events?resource=db")
        expect(page.get_by_role("main")).to_contain_text("db is started on")
