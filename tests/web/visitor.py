"""A browser's window, and the steps that many tests take in one."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support import host
from tests.support.server import PATIENCE

# Playwright turns off most of Chromium's own traffic. What is left cannot resolve a name.
_QUIET = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        host.skip_or_fail("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


class Visitor:
    def __init__(self, browser, url, **options):
        self.context = browser.new_context(base_url=url, **options)
        self.context.set_default_timeout(PATIENCE * 1000)
        self.page, self.faults = self.context.new_page(), []
        self.page.on("pageerror", self.faults.append)
        self.page.on("dialog", self.faults.append)
        self.page.on("console", lambda line: "Content Security" in line.text and self.faults.append(line.text))
        self.page.on("request", lambda sent: sent.url.startswith(url) or self.faults.append(sent.url))
        self.page.on("response", lambda reply: reply.status == 500 and self.faults.append(reply.url))

    def sign_in(self, user, password, **more):
        self.page.goto("/ui")
        submit(self.page, "Sign in", {"User name": user, "Password": password, **more})
        expect(self.page.get_by_role("heading", level=1)).to_have_text("Clusters")
        return self.page

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.context.close()
        assert self.faults == []


def field(page, label):
    return page.locator("input, select, textarea").and_(page.get_by_label(label, exact=True))


def choose(page, label, name):
    select = field(page, label)
    select.select_option(select.locator("option", has_text=f"{name} · ").first.get_attribute("value"))


def submit(page, button, fields=None):
    for label, value in (fields or {}).items():
        field(page, label).fill(str(value))
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).click()


def follow(page, link):
    with page.expect_navigation():
        page.get_by_role("link", name=link, exact=True).click()


def errors(page):
    """By the name of the field that each is tied to."""
    return {
        item.get_attribute("name"): page.locator(f"#{item.get_attribute('aria-describedby')}").inner_text()
        for item in page.locator("[aria-invalid=true]").all()
    }


def expect_to_fit(page):
    """Nothing sticks out of the window, and every control has a name."""
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], page.url
    sticking_out = "all => all.filter(t => t.offsetWidth > t.parentNode.clientWidth).length"
    assert page.locator("table").evaluate_all(sticking_out) == 0, page.url
    controls = page.locator("input:not([type=hidden]), select, textarea")
    assert controls.evaluate_all("all => all.filter(c => !c.labels.length && !c.ariaLabel).map(c => c.name)") == []


def expect_status(page, words):
    expect(page.locator("#status")).to_have_text(words)
