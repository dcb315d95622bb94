"""Takes screenshots of the real service, on the records of a simulated cluster.

python -m tests.page.screenshots          remakes docs/page.png
python -m tests.page.screenshots FOLDER   takes every view and dialog, in light, in dark and on a phone
"""

import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from playwright.sync_api import expect

from tests.page import scenes
from tests.page.browser import PHONE, button, chromium, go, tab
from tests.page.stage import demo_page, staged
from tests.unit.hactl.api.served import served

LOOKS = {"light": {}, "dark": {"color_scheme": "dark"}, "phone": PHONE}
LAG = [(12, "lag db@node2 on")]
ERRORS = [(5, "hactl node maintenance node2 on"), *[(4, "crash mail", "crash wiki")] * 2, *[(4, "crash mail")] * 2]
SILENCE = [(12, "power node3 off")]


class Camera:
    """Does everything in three tabs."""

    def __init__(self, folder, pages):
        self.folder, self.pages = folder, pages

    def shoot(self, name, route=None, *clicks, wait_for=None):
        for look, page in self.pages.items():
            if route:
                go(page, "#/elsewhere")
                go(page, route)
            for label in clicks:
                expect(page.locator(".pending")).to_have_count(0)
                button(page.locator("dialog[open]").or_(page.locator("main")).last, label).first.click()
            if wait_for:
                page.get_by_text(wait_for).first.wait_for()
            expect(page.locator(".pending")).to_have_count(0)
            whole = page.locator("dialog[open]").count() == 0
            page.screenshot(path=self.folder / f"{name}-{look}.png", full_page=whole)


@contextmanager
def camera(folder, browser, url, token):
    with ExitStack() as stack:
        tabs = {
            look: tab(browser, url, token, failing=["409", "503", "net::ERR_"], **options)
            for look, options in LOOKS.items()
        }
        yield Camera(folder, {look: stack.enter_context(each) for look, each in tabs.items()})


def for_the_readme(browser):
    *_, silent = scenes.shop(*LAG, *SILENCE)
    with (
        staged(silent) as stage,
        tab(browser, stage.api.url, stage.token, viewport={"width": 1200, "height": 745}) as page,
    ):
        page.get_by_text("Recovery within 7 s").first.wait_for()
        page.screenshot(path=Path(__file__).parents[2] / "docs/page.png")


def of_a_shop(folder, browser):
    healthy, lagging, *_, failing = scenes.shop(*LAG, *ERRORS)
    with staged(healthy) as stage, camera(folder, browser, stage.api.url, stage.token) as it:
        it.shoot("healthy", "#/")
        stage.show(lagging)
        it.shoot("resources", "#/resources", wait_for="lag ≤")
        it.shoot("rules", "#/rules")
        it.shoot("resource", "#/resource?name=mail")
        it.shoot("replica", "#/resource?name=db@node2")
        it.shoot("node", "#/node?name=node1")
        it.shoot("group", "#/group?name=api")
        it.shoot("missing", "#/node?name=node9")
        it.shoot("move", "#/resource?name=db/primary", "Move")
        it.shoot("stop", "#/resource?name=db", "Stop")
        it.shoot("scale", "#/group?name=api", "Scale")
        it.shoot("drain", "#/node?name=node2", "Start maintenance")
        with camera(folder, browser, stage.api.url, stage.api.token("vic", "viewer")) as viewer:
            viewer.shoot("viewer", "#/resource?name=web", "Restart")
        stage.show(failing)
        it.shoot("errors", "#/", wait_for="is in maintenance")
        it.shoot("error", "#/resource?name=mail")
        it.shoot("clear", "#/resource?name=mail", "Clear failures")
        it.shoot("refused", "#/resource?name=mail", "Move")
        it.shoot("events", "#/events")
        stage.manager_lives = False
        it.shoot("no-manager", "#/", wait_for="No manager")
        stage.lose_the_store()
        it.shoot("store-lost", "#/", wait_for="Store lost")
        stage.api.stop()
        it.shoot("not-live", "#/resources", wait_for="Not live")
        for page in it.pages.values():
            button(page, "Sign out").click()
        it.shoot("sign-in")


def of_a_silent_node(folder, browser):
    with staged(scenes.shop(*LAG, *SILENCE)[-1]) as stage, camera(folder, browser, stage.api.url, stage.token) as it:
        it.shoot("silent", "#/")
        it.shoot("silent-node", "#/node?name=node3")


def of_a_large_cluster(folder, browser):
    with staged(scenes.large()) as stage, camera(folder, browser, stage.api.url, stage.token) as it:
        it.shoot("large", "#/")
        it.shoot("large-resources", "#/resources?q=app-100")
        it.shoot("large-drain", "#/node?name=node7", "Start maintenance")


def of_a_change(folder, browser):
    with served() as (cluster, _, _), demo_page(cluster) as (url, token), camera(folder, browser, url, token) as it:
        it.shoot("demo", "#/")
        it.shoot("plug", "#/node?name=node1", "Pull the plug: node1")
        it.shoot("done", "#/resource?name=web", "Move", "Move", wait_for="Done.")


if __name__ == "__main__":
    with chromium() as browser:
        if len(sys.argv) == 1:
            for_the_readme(browser)
        else:
            for take in (of_a_shop, of_a_silent_node, of_a_large_cluster, of_a_change):
                take(Path(sys.argv[1]), browser)
