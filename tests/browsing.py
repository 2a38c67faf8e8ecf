"""Chromium and Firefox, for the tests of pages: `from browsing import browser`."""

import gc
import shutil

import pytest

# Firefox calls its makers in the background. It can look up no host, and its usual callers are off.
_OFFLINE = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "app.normandy.enabled": False,
}


def chromium_path():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not chromium_path():
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path())


@pytest.fixture
def firefox(tmp_path):
    """Stock Firefox, which Playwright cannot drive, through Mozilla's Marionette."""
    if not (path := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox on the PATH")
    from marionette_driver.marionette import Marionette

    log = str(tmp_path / "firefox.log")
    driver = Marionette(
        bin=path, port=0, headless=True, prefs=_OFFLINE, workspace=str(tmp_path), gecko_log=log
    )
    try:
        driver.start_session()
        driver.set_window_rect(width=1200, height=900)
        yield driver
    finally:
        driver.cleanup()
        # Its profile prints errors if it is collected only as Python exits.
        driver.instance = None
        gc.collect()
