import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from foreact.core.manifest import Manifest
from foreact.runtime import EMBEDDED
from tests.page.screen import HOSTILE
from tests.server.talk import variant
from tests.servers import serving

QUIET = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update "
    "--disable-sync"
)
expect.set_options(timeout=60_000)


# Playwright keeps an event loop running on this thread, so it must not outlive these tests.
@pytest.fixture(scope="package")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET.split())


@pytest.fixture(scope="package")
def server(browser, bundle, tmp_path_factory):
    """The embedded models, tiny ones, and a models folder that tests may publish to."""
    folder = tmp_path_factory.mktemp("page")
    hostile = variant(bundle(), folder, actions=(HOSTILE, *Manifest.read(bundle()).actions[1:]))
    (models := folder / "models").mkdir()
    tiny = hostile, bundle("anticipatr", input="features"), bundle(preset="paper")
    with serving(*EMBEDDED.values(), *tiny, models) as server:
        server.models = models
        yield server


@pytest.fixture
def visit(browser):
    """Open a page. It may log no error but those named, and may ask no other host for anything."""
    context = browser.new_context(viewport={"width": 1280, "height": 860})
    page, faults = context.new_page(), []

    def visit(url, *, tolerating=()):
        def logged(message):
            if message.type == "error" and not any(it in message.text for it in tolerating):
                faults.append(message.text)

        def asked(request):
            if request.url.split("/")[2] != url.split("/")[2]:
                faults.append(request.url)

        page.on("console", logged)
        page.on("request", asked)
        page.on("websocket", asked)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        page.goto(url)
        return page

    yield visit
    context.close()
    assert not faults
