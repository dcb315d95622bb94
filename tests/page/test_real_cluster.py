"""The page on the demo's three nodes, with the real daemons."""

import re
from contextlib import suppress

import pytest
from playwright.sync_api import expect

from hactl.demo.cluster import NODES
from tests.lab.host import wait_until
from tests.page.browser import button, card, go, region, tab
from tests.page.stage import demo_page
from tests.unit.hactl.api.served import DIRECT, served

GROUP = '[groups.jobs]\ninstances = 1\nmax = 3\nmembers.app = { type = "process", command = ["sleep", "infinity"] }\n'


class Real:
    def __init__(self, cluster, api, tokens):
        self.cluster, self.api, self.tokens = cluster, api, tokens

    def get(self, path):
        return self.api.ask(self.tokens["admin"], "GET", f"/v1/{path}").json

    def web(self):
        """Returns its node, once it is started."""
        return wait_until(
            lambda: (web := self.get("status")["resources"]["web"])["state"] == "started" and web["node"], "web"
        )

    def tab(self, browser, role, **options):
        return tab(browser, self.api.url, self.tokens[role], **options)


@pytest.fixture(scope="module")
def real():
    with served() as parts:
        yield Real(*parts)


def tab_to(page, target):
    target.wait_for()
    for _ in range(40):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {target}")


def carry_out(page, verb, step):
    """Confirms the open dialog once its plan has this step, and waits for the end."""
    dialog = page.get_by_role("dialog")
    expect(region(dialog, "The plan")).to_contain_text(re.compile(step), use_inner_text=True)
    button(dialog, verb).click()
    expect(dialog.get_by_role("status")).to_have_text("Done")
    button(dialog, "Close").click()


def test_an_operator_signs_in_and_moves_a_resource_by_keyboard_alone(browser, real):
    origin = real.web()
    target = [node for node in NODES if node != origin][-1]
    with tab(browser, real.api.url) as page:
        keyboard, dialog = page.keyboard, page.get_by_role("dialog")
        expect(page.get_by_label("Token")).to_be_focused()
        keyboard.type(real.tokens["operator"] + "\n")
        expect(card(page, origin)).to_contain_text("web")
        keyboard.type("/web")
        expect(page.get_by_role("searchbox")).to_have_value("web")
        tab_to(page, page.get_by_role("link", name="web", exact=True))
        keyboard.press("Enter")
        expect(region(page, "Why here")).to_contain_text(f"web belongs on {origin}")

        tab_to(page, button(page, "Move"))
        keyboard.press("Enter")
        expect(dialog).to_be_visible()
        keyboard.press("Escape")
        expect(dialog).to_be_hidden()
        expect(button(page, "Move")).to_be_focused()

        keyboard.press("Enter")
        expect(dialog.get_by_role("combobox")).to_be_focused()
        keyboard.press("End")
        expect(dialog.get_by_role("row").last).to_contain_text(re.compile(f"moveweb{origin}{target}"))
        assert real.web() == origin
        tab_to(page, button(dialog, "Move"))
        expect(button(dialog, "Move")).to_be_enabled()
        keyboard.press("Enter")
        expect(dialog.get_by_role("status")).to_have_text("Done")
        expect(dialog.get_by_role("log")).to_contain_text(f"started on {target}")
        keyboard.press("Escape")
        expect(region(page, "Why here")).to_contain_text(f"web belongs on {target}")
    assert real.web() == target


def test_a_viewer_sees_the_plan_and_why_it_cannot_act(browser, real):
    with real.tab(browser, "viewer") as page:
        posts = []
        page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
        go(page, "#/resource?name=web")
        expect(page.get_by_role("group", name="Actions")).to_contain_text("only an operator can act")
        button(page, "Move").click()
        dialog = page.get_by_role("dialog")
        expect(dialog.get_by_role("row").last).to_contain_text("moveweb")
        expect(dialog).to_contain_text("is a viewer, and cannot act")
        expect(dialog.get_by_role("button")).to_have_text(["Close"])
    assert set(posts) == {f"{real.api.url}/v1/plan/move"}


def test_a_change_whose_answer_is_lost_is_asked_again_and_done_once(browser, real):
    ids = []

    def lose_the_first(route):
        response = route.fetch()
        ids.append(response.json()["id"])
        return route.abort() if len(ids) == 1 else route.fulfill(response=response)

    real.web()
    with real.tab(browser, "operator", failing=["/v1/restart"]) as page:
        page.route("**/v1/restart?*", lose_the_first)
        go(page, "#/resource?name=web")
        button(page, "Restart").click()
        dialog = page.get_by_role("dialog")
        button(dialog, "Restart").click()
        expect(dialog.get_by_role("status")).to_have_text("Outcome unknown")
        button(dialog, "Ask again").click()
        expect(dialog.get_by_role("status")).to_have_text("Done")
    assert len(ids) == 2
    assert ids[0] == ids[1]


def test_an_operator_scales_stops_starts_and_drains(browser, real):
    assert real.api.configure(real.tokens["admin"], GROUP).status == 200
    with real.tab(browser, "operator") as page:
        region(page, "Groups").get_by_role("link", name="jobs").click()
        button(page, "Scale").click()
        page.get_by_role("spinbutton").fill("4")
        expect(button(page.get_by_role("dialog"), "Scale")).to_be_disabled()
        page.get_by_role("spinbutton").fill("2")
        carry_out(page, "Scale", r"start\s+jobs/1/app")
        expect(page.get_by_role("main")).to_contain_text("2 of 2 started")

        go(page, "#/resource?name=web")
        for verb in ("Stop", "Start"):
            button(page, verb).click()
            carry_out(page, verb, rf"{verb.lower()}\s+web")

        go(page, f"#/node?name={(node := real.web())}")
        button(page, "Start maintenance").click()
        carry_out(page, "Drain", r"move\s+web")
        assert real.web() != node
        button(page, "End maintenance").click()
        carry_out(page, "End maintenance", r"move\s+web")
        assert real.web() == node


def test_the_page_follows_the_failover_after_a_plug_is_pulled(browser, real):
    def serving():
        with suppress(OSError), DIRECT.open(real.cluster.url, timeout=1) as response:
            return response.read().split()[-1].decode()

    lost = real.web()
    with demo_page(real.cluster) as (origin, token), tab(browser, origin, token) as page:
        button(page, f"Pull the plug: {lost}").click()
        expect(region(page, "The plan")).to_contain_text("startweb")
        button(page.get_by_role("dialog"), "Pull the plug").click()

        expect(region(page, "Health")).to_contain_text(f"{lost} is offline")
        successor = wait_until(serving, "the web page")
        assert successor != lost
        row = card(page, successor).get_by_role("listitem").filter(has_text="web")
        expect(row.get_by_role("img", name="started")).to_be_visible()
        expect(card(page, lost)).to_contain_text("Nothing runs here")
        expect(region(page, "Latest events")).to_contain_text(f"web is started on {successor}")

        button(page, f"Plug in: {lost}").click()
        expect(card(page, lost)).to_contain_text("online")
