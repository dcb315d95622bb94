"""64 nodes and 10,000 resources."""

from playwright.sync_api import expect

from hacore.records.resources import ResourceState
from tests.page import scenes
from tests.page.browser import button, go, region, tab
from tests.page.stage import staged

MOST_ELEMENTS = 2500


def test_trouble_comes_first_everything_can_be_found_and_the_document_stays_small(browser):
    records = scenes.large()
    with staged(records) as stage, tab(browser, stage.api.url, stage.token) as page:

        def is_small():
            return page.locator("*").count() < MOST_ELEMENTS

        expect(page.get_by_role("heading", level=1)).to_have_text("node40 is silent, and 157 resources are in trouble")
        expect(region(page, "Health")).to_contain_text("app-10000 is in error")
        nodes = region(page, "Nodes").get_by_role("link")
        expect(nodes).to_have_count(64)
        assert nodes.all_inner_texts()[:4] == ["node40", "node16", "node1", "node2"]
        assert is_small()

        go(page, "#/resources")
        rows = page.locator("tbody tr")
        expect(rows.first).to_contain_text("app-40awaits fence")
        button(page, "Next").click()
        expect(page.get_by_role("search")).to_contain_text("101 to 200 of 10,000")
        assert is_small()

        page.get_by_role("searchbox").fill("app-9999")
        expect(rows).to_contain_text(["app-9999started"])
        stage.show(scenes.with_status(records, "app-9999", state=ResourceState.STOPPING))
        expect(rows).to_contain_text(["app-9999stopping"])
        expect(rows).to_have_count(1)
