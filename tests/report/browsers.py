"""Driving the pages."""

import os
import shutil
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

in_both_browsers = pytest.mark.parametrize("page", ["chromium", "firefox"], indirect=True)

_QUIET_CHROMIUM = [
    *("--disable-background-networking", "--disable-component-update"),
    *("--disable-sync", "--disable-quic"),
]
_FIREFOX_DOWNLOADS = {}  # Playwright hears of none, so the folder is watched
# With no look-ups, Firefox's own traffic goes nowhere.
_QUIET_FIREFOX = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.trr.mode": 5,
}


def launch(playwright, name, home=None):
    path = shutil.which(name) or shutil.which(f"{name}-esr") or pytest.skip(f"needs {name}")
    if name == "chromium":
        return playwright.chromium.launch(executable_path=path, args=_QUIET_CHROMIUM)
    # This channel is the ordinary Firefox, driven by WebDriver BiDi.
    own = {"env": os.environ | {"HOME": str(home)}, "downloads_path": home}
    browser = playwright.firefox.launch(
        channel="moz-firefox", executable_path=path, firefox_user_prefs=_QUIET_FIREFOX, **own
    )
    try:
        browser.new_context().close()
    except Exception as error:
        browser.close()
        if "unknown command" not in str(error):
            raise
        pytest.skip("this Playwright is too new for this Firefox: see .ci/constraints.txt")
    _FIREFOX_DOWNLOADS[browser] = home
    return browser


def bring_up(page):
    page.wait_for_selector("[data-shown]")
    page.evaluate("document.getElementById('review').scrollIntoView()")


def open_review(page, url):
    page.goto(url)
    bring_up(page)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def label(page, number, key):
    page.click(f"#ic-{number}")
    press(page, key)


def looked_at(page):
    """The person's labels on the page, by component number."""
    rows = page.locator("#list .checked").evaluate_all(
        "(rows) => rows.map((row) => [row.id, row.querySelector('.chip').textContent])"
    )
    return {int(name.partition("-")[2]): word for name, word in rows}


def download(page, folder):
    """Returns the file, under the name that the page gave it, and the command that it prints."""
    if home := _FIREFOX_DOWNLOADS.get(page.context.browser):
        earlier = set(home.glob("*.txt"))
        page.click("#download")
        for _ in range(300):
            if new := [own for own in set(home.glob("*.txt")) - earlier if own.stat().st_size]:
                break
            page.wait_for_timeout(100)
        path = Path(shutil.copy(*new, folder))
    else:
        with page.expect_download() as pending:
            page.click("#download")
        pending.value.save_as(path := folder / pending.value.suggested_filename)
    command = page.inner_text("#apply-command")
    page.click("#next-dialog button")
    return path, command


@contextmanager
def forwarded(server):
    """The server's address through another port of this machine, as ``ssh -L`` gives it."""

    def pump(source, target):
        with suppress(OSError):
            while chunk := source.recv(65536):
                target.sendall(chunk)
            target.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(server.server_address) as far:
                threading.Thread(target=pump, args=[self.request, far], daemon=True).start()
                pump(far, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://localhost:{relay.server_address[1]}/{server.token}/"
        relay.shutdown()
