"""Using the pages as a person does, in a browser, and as a program does, over HTTP."""

import re
from contextlib import contextmanager
from html import unescape
from http.client import HTTPConnection
from urllib.parse import parse_qsl, urlencode, urlsplit

from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.expected_conditions import staleness_of
from selenium.webdriver.support.ui import WebDriverWait


def address(url, **query):
    """Another address of the same viewer, with its token."""
    parts = urlsplit(url)
    return f"http://{parts.netloc}/?{urlencode({'token': dict(parse_qsl(parts.query))['token'], **query})}"


def fetch(url, body=None, **headers):
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc)
    try:
        connection.request("GET" if body is None else "POST", f"{parts.path}?{parts.query}", body, headers)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def picture(url, kind, sample_id):
    """Fetch the first crop or photo on a sample's page."""
    page = fetch(address(url, id=sample_id))[1].decode()
    path = unescape(re.search(f'/{kind}/[^"]+', page)[0])
    return fetch(f"http://{urlsplit(url).netloc}{path}")


def wait(page):
    """Until the viewer's script has dealt with every key."""
    WebDriverWait(page, 20, 0.01).until(lambda _: not page.execute_script("return busy"))


def press(page, *keys, shift=False):
    actions = ActionChains(page, duration=0)
    if shift:
        actions.key_down(Keys.SHIFT).send_keys(*keys).key_up(Keys.SHIFT).perform()
    else:
        actions.send_keys(*keys).perform()
    wait(page)


def click(page, selector):
    element = page.find_element(By.CSS_SELECTOR, selector)
    element.click()
    WebDriverWait(page, 20, 0.02, [Exception]).until(staleness_of(element))
    wait(page)


@contextmanager
def shown_on(page, medium):
    """Lay pages out for a `phone` of 390 px, or for `print` on A4 less its margins."""
    width = {"phone": 390, "print": 718}[medium]
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print" if medium == "print" else ""})
    try:
        yield
    finally:
        page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
        page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})


def past_the_edge(page, selector):
    """The text of each element that ends outside the window, even if it can be scrolled to."""
    return page.execute_script(
        """return [...document.querySelectorAll(arguments[0])]
            .filter(e => e.getBoundingClientRect().right > document.documentElement.clientWidth + 0.5)
            .map(e => e.textContent)""",
        selector,
    )
