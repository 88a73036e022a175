"""Fixtures for tests in a real browser. A module takes them with `pytest_plugins = ["chromium"]`."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from waiting import TIMEOUT_SECONDS

OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


# Not for the session: Playwright keeps an event loop running, which would break tests that need their own.
@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


@pytest.fixture
def open_page(browser):
    """Open a page with cookies of its own: `open_page(java_script_enabled=False)`. No script may throw."""
    contexts, errors = [], []

    def start(**options):
        contexts.append(context := browser.new_context(**options))
        context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        context.on("weberror", lambda thrown: errors.append(thrown.error))
        return context.new_page()

    yield start
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture
def page(open_page):
    return open_page()
