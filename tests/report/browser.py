"""Headless Chromium that reaches no network, and a person at the labelling page."""

import contextlib
import os
import shutil
import time

import pytest

_FLAGS = (
    *("--headless", "--disable-gpu", "--window-size=1280,900", "--no-first-run", "--disable-quic"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"),
)


@contextlib.contextmanager
def chromium():
    webdriver = pytest.importorskip("selenium.webdriver")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    driver = shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("chromium and chromedriver are not both on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in (*_FLAGS, *["--no-sandbox"] * is_root):
        options.add_argument(flag)
    with pytest.MonkeyPatch.context() as patch:
        # Given the driver's path, Selenium Manager does not run. If it did, it would stay offline.
        patch.setenv("SE_OFFLINE", "true")
        patch.setenv("SE_AVOID_STATS", "true")
        with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
            yield browser


class Person:
    def __init__(self, browser, page):
        self.browser, self._downloads = browser, page.parent / "downloads"
        where = {"behavior": "allow", "downloadPath": str(self._downloads)}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", where)
        browser.get(page.as_uri())

    def find(self, selector):
        return self.browser.find_elements("css selector", selector)

    def reads(self, selector="body"):
        """The visible text."""
        return self.find(selector)[0].text

    def clicks(self, selector, index=0):
        self.find(selector)[index].click()

    def presses(self, *keys):
        from selenium.webdriver import ActionChains

        ActionChains(self.browser).send_keys(*keys).perform()

    def saves(self, name):
        path = self._downloads / name
        self.clicks("#save")
        deadline = time.monotonic() + 30
        while not (path.exists() and path.stat().st_size) and time.monotonic() < deadline:
            time.sleep(0.02)
        return path.replace(self._downloads.parent / "saved.csv")
