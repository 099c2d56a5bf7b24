"""Tests the review room in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def signed_in(server):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    faults = []

    def note_if_foreign(request):
        if not request.url.startswith((server.url, "data:")):
            faults.append(request.url)

    def sign_in(token):
        page = browser.new_page(viewport={"width": 1500, "height": 900})
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", note_if_foreign)
        page.goto(server.url)
        page.get_by_label("Your token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("main table").first).to_be_visible()
        return page

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield sign_in
    assert faults == []


def score(page, keys):
    for key in keys:
        expect(page.locator(".three img")).to_have_count(3)
        page.evaluate("Promise.all([...document.images].map((image) => image.decode()))")
        page.keyboard.press(key)


def test_an_expert_finds_a_cell_signs_and_marks_it(server, signed_in):
    token = server.new_token("page expert", "expert")
    page = signed_in(token)
    page.get_by_role("link", name="<img src=x").first.click()
    expect(page.get_by_text("Set 1 of 12")).to_be_visible()
    with page.expect_response("**/slides/0/0/**") as tile:
        page.keyboard.press("a")
    assert tile.value.ok
    expect(page.locator(".viewer .candidate, .viewer img")).to_have_count(0)
    page.keyboard.press("Escape")
    score(page, "5")
    page.get_by_role("button", name="Conclude: ganglion cells present").click()
    page.get_by_label("Comment").fill("1 <b>cell</b>")
    page.get_by_role("button", name="Sign the reading").click()
    expect(page.get_by_text("Signed.")).to_be_visible()

    page.keyboard.press("m")
    expect(page.locator(".viewer .candidate").first).to_be_attached()
    expect(page.locator(".viewer img")).to_be_visible()
    page.keyboard.press("g")
    page.locator(".stage").click()
    expect(page.locator(".viewer .cell")).to_have_count(1)
    page.keyboard.press("c")
    expect(page.locator(".viewer .complete-area")).to_have_count(1)

    saved = server.client(token).get("/cases/1/marks").json()
    assert saved["marks"][0]["x"] == saved["spots"][0]["x"]
    assert "1 &lt;b&gt;cell" in server.client(token).get("/cases/1/report.html").text
    assert page.title() != "run"


def test_absent_waits_for_the_overview(server, signed_in):
    page = signed_in(server.new_token("careful expert", "expert"))
    page.get_by_role("link", name="bare").click()
    score(page, "121212121212")
    expect(page.locator(".overviews img")).to_be_visible()
    page.get_by_role("button", name="Sign the reading").click()
    expect(page.locator("input:invalid")).to_have_count(6)
    page.get_by_label("one specimen, and adequate").check()
    page.get_by_role("button", name="Sign the reading").click()
    expect(page.locator(".outcome")).to_have_text("ganglion cells absent")


def test_a_score_that_was_not_saved_is_asked_for_again(server, signed_in):
    page = signed_in(server.new_token("offline reader", "reader"))
    page.get_by_role("link", name="bare").click()
    page.route("**/scores", lambda route: route.abort())
    score(page, "1")
    expect(page.get_by_role("alert")).to_contain_text("set 1 was not saved")
    expect(page.get_by_text("Set 1 of 12")).to_be_visible()


def test_a_click_removes_an_eosinophil_and_the_count_follows(server, signed_in):
    page = signed_in(server.new_token("counter", "reader"))
    page.get_by_role("link", name="active", exact=True).click()
    peak = int(page.locator(".outcome").inner_text().split()[0])
    ring = page.locator(".field .cell").nth(3).bounding_box()
    for expected in (peak - 1, peak):
        page.mouse.click(ring["x"] + ring["width"] / 2, ring["y"] + ring["height"] / 2)
        expect(page.locator(".outcome")).to_contain_text(f"{expected} eosinophils")
    with page.expect_response("**/slides/0/0/**"):
        page.keyboard.press("s")


def test_an_admin_makes_a_token_and_reads_the_api_pages(server, signed_in):
    page = signed_in(server.token)
    page.get_by_label("Name").fill("<i>new</i>")
    page.keyboard.press("Enter")
    token = page.locator("code").inner_text()
    assert server.client(token).get("/session").json()["name"] == "<i>new</i>"
    page.get_by_role("link", name="API").click()
    expect(page.get_by_text("/eoe/workup").first).to_be_visible()
