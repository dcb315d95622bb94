"""What the page makes of a cluster's records, which the real service serves."""

import re

import pytest
from playwright.sync_api import expect

from hacore.records import keys
from hacore.records.codec import encode
from hacore.records.events import Event, EventBatch, Level
from hacore.records.nodes import NodeRecord, NodeState
from hacore.records.resources import ResourceState
from tests.page import scenes
from tests.page.browser import PHONE, button, card, go, region, tab
from tests.page.stage import staged

MARKUP = "<img src=x> <b>bold</b> &amp; `<i>code</i>`"


@pytest.fixture(scope="module")
def shop():
    *_, lagging, silent = scenes.shop((12, "lag db@node2 on"), (12, "power node3 off"))
    return lagging, silent


@pytest.fixture(scope="module")
def one_stage(shop):
    with staged(shop[0]) as stage:
        yield stage


@pytest.fixture
def stage(one_stage, shop):
    one_stage.manager_lives = True
    one_stage.show(shop[0])
    return one_stage


@pytest.fixture
def page(browser, stage):
    with tab(browser, stage.api.url, stage.token) as page:
        yield page


def headline(page):
    return page.get_by_role("heading", level=1)


def test_the_overview_shows_roles_and_lag_and_then_a_silent_node_first(page, stage, shop):
    expect(headline(page)).to_have_text("All is well")
    expect(card(page, "node1")).to_contain_text("dbprimary")
    expect(card(page, "node2")).to_contain_text(re.compile(r"dbstandbylag ≤ \d+ [KM]iB"))
    expect(card(page, "node3")).to_contain_text("dbsync standbycaught up")
    expect(region(page, "On no node")).to_contain_text("reportsstopped")
    expect(region(page, "Groups")).to_contain_text("api3 of 3 started")

    stage.show(scenes.with_promise(shop[1], "node3", 100))
    expect(headline(page)).to_contain_text("node3 is silent")
    first = region(page, "Health").get_by_role("listitem").first
    expect(first).to_contain_text(re.compile("node3 is silent.*its promise.*mail"))
    left = first.get_by_role("timer").locator("strong")
    expect(left).to_have_text(re.compile(r"Recovery within \d+ s"))
    earlier = left.inner_text()
    expect(left).not_to_have_text(earlier)
    assert int(left.inner_text().split()[2]) < int(earlier.split()[2])


def test_why_here_what_if_and_a_refusal(browser, stage):
    with tab(browser, stage.api.url, stage.token, failing=["409"]) as page:
        go(page, "#/resource?name=mail")
        expect(region(page, "Why here").get_by_role("row").last).to_contain_text("node1ruled outRule mail-hosts")
        button(page, "Move").click()
        dialog = page.get_by_role("dialog")
        dialog.get_by_role("combobox").select_option("node1")
        expect(dialog).to_contain_text(re.compile("This would be refused.*mail-hosts"))
        expect(button(dialog, "Move")).to_be_disabled()

        go(page, "#/node?name=node3")
        expect(region(page, "What if")).to_contain_text("startwiki")
        button(page, "it were drained").click()
        expect(region(page, "What if")).to_contain_text("migratewiki")


def test_the_timeline_is_filtered(page, stage, shop):
    stage.show(shop[1])
    page.get_by_role("link", name="All events").click()
    lines = page.locator(".events li p")
    page.get_by_role("searchbox").fill("WIKI started")
    expect(lines).to_have_text(["wiki is started on node3"])
    page.get_by_role("searchbox").fill("")
    page.get_by_label("Level").select_option("warning")
    expect(lines.filter(has_text="node3 is silent: ")).to_have_count(1)
    expect(lines.filter(has_text="is started")).to_have_count(0)
    page.get_by_label("Level").select_option("")
    page.get_by_label("Node").select_option("node2")
    expect(lines.filter(has_text="proxy@node2 is started")).to_have_count(1)
    expect(lines.filter(has_text="wiki")).to_have_count(0)


def test_markup_stays_text_and_any_name_will_do(page, stage, shop):
    records = scenes.with_status(shop[0], "mail", state=ResourceState.ERROR, reason=MARKUP)
    names = ["__proto__", "constructor"]
    events = tuple(Event("error", MARKUP, name, name, level=Level.ERROR) for name in names)
    records[keys.numbered(keys.EVENTS, 10**6)] = encode(EventBatch(1e9, events))
    for name in names:
        records[keys.NODES + name] = encode(NodeRecord(NodeState.UNKNOWN, MARKUP))
        records[keys.RESOURCES + name] = records[keys.RESOURCES + "mail"]
    stage.show(records)
    for route in [
        "/resources",
        "/events",
        *(f"/{view}?name={name}" for view in ("resource", "node") for name in names),
        "/",
    ]:
        go(page, f"#{route}")
        expect(page.get_by_role("main")).to_contain_text(MARKUP.replace("`", ""))
        expect(page.locator("main :is(img, b, i), .pending")).to_have_count(0)
    expect(card(page, "__proto__")).to_contain_text("silent")
    for route in ("#/constructor", "#/group?name=toString", "#/node?name=%"):
        go(page, route)
        expect(page.get_by_role("main")).to_contain_text("The cluster has no")


def test_live_updates_leave_focus_selection_scroll_and_typing_alone(page, stage, shop):
    def fail(name):
        stage.show(scenes.with_status(shop[0], name, state=ResourceState.ERROR))
        expect(page.locator("tbody tr").first).to_contain_text(f"{name}error")

    page.set_viewport_size({"width": 1280, "height": 300})
    page.keyboard.type("/ed")
    page.keyboard.press("ArrowLeft")
    stage.show(scenes.with_status(shop[0], "wiki", state=ResourceState.ERROR, reason="it has failed"))
    expect(page.locator("tbody tr").first).to_contain_text("wikierror")
    page.keyboard.type("X")
    expect(page.get_by_role("searchbox")).to_have_value("eXd")
    page.get_by_role("searchbox").fill("")

    # The row of `web` goes to the top and back.
    web = page.get_by_role("link", name="web", exact=True)
    web.select_text()
    web.focus()
    fail("web")
    fail("mail")
    expect(web).to_be_focused()
    assert page.evaluate("String(getSelection())") == "web"
    page.evaluate("scrollTo(0, 300)")
    fail("api/1/app")
    assert page.evaluate("scrollY") == pytest.approx(300, abs=1)

    go(page, "#/")
    card(page, "node2").get_by_role("link", name="web", exact=True).focus()
    stage.show(scenes.with_status(shop[0], "web", node="node1"))
    expect(card(page, "node1").get_by_role("link", name="web", exact=True)).to_be_focused()


def test_nothing_is_wider_than_a_phone(browser, stage, shop):
    stage.show(scenes.with_status(shop[1], "web", state=ResourceState.ERROR, reason="x" * 200))
    with tab(browser, stage.api.url, stage.token, **PHONE) as page:
        expect(region(page, "Health")).to_contain_text("x" * 200)
        for route in ("resources", "events", "rules", "resource?name=db", "group?name=api", "", "node?name=node1"):
            go(page, f"#/{route}")
            expect(page.locator(".pending")).to_have_count(0)
            assert page.evaluate("document.documentElement.scrollWidth") == 375, route


def test_a_silent_manager_makes_the_data_stale_and_holds_actions_back(page, stage):
    go(page, "#/resource?name=web")
    button(page, "Stop").click()
    confirm = button(page.get_by_role("dialog"), "Stop")
    expect(confirm).to_be_enabled()
    stage.manager_lives = False
    expect(page.locator(".banner")).to_contain_text("Stale data. No manager.")
    expect(confirm).to_be_disabled()
    stage.manager_lives = True
    expect(confirm).to_be_enabled()
