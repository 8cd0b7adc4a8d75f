"""Pages opened from disk in headless Chromium, as a user opens them."""

import shutil
from pathlib import Path

import pytest

LAPTOP = {"width": 1366, "height": 768}
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


# Playwright keeps an event loop running, which must not outlive the tests that need it.
@pytest.fixture(scope="module")
def chromium():
    found = shutil.which("chromium") or shutil.which("chromium-browser")
    if not found:
        pytest.skip("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=found, args=_QUIET)
        yield browser
        browser.close()


@pytest.fixture
def open_page(chromium):
    """Open a file in a new tab of one profile. A script error or any other request fails."""
    profile = chromium.new_context(viewport=LAPTOP, offline=True)
    faults = []

    def note_request(request):
        if not request.is_navigation_request() and not request.url.startswith(("data:", "blob:")):
            faults.append(f"the page asked for {request.url}")

    def open_in_tab(path):
        tab = profile.new_page()
        tab.on("pageerror", lambda error: faults.append(error.stack))
        tab.on("request", note_request)
        tab.goto(Path(path).resolve().as_uri())
        return tab

    yield open_in_tab
    profile.close()
    assert not faults


def download(tab, button, path):
    """Click the button of that name, and keep the file that the page saves."""
    with tab.expect_download() as saving:
        tab.get_by_role("button", name=button).click()
    saving.value.save_as(path)
    return path
