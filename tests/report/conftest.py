import shutil
import threading

import pytest

import metaclean
from metaclean.core.options.review import ReviewOptions
from metaclean.workflows.reviewing import review_server
from tests.report.samples import SETTINGS, write_bold


@pytest.fixture(scope="session")
def first_run(tmp_path_factory):
    """Cleaned once, with settings that are not the defaults. Tests must not change it."""
    folder = tmp_path_factory.mktemp("run")
    bold, motion = write_bold(folder, "sub-01_task-rest_bold.nii.gz")
    return metaclean.run(bold, folder / "out", motion=motion, **SETTINGS)


@pytest.fixture
def files(first_run, tmp_path):
    """A copy of the outputs, as if they had been moved."""
    folder = shutil.copytree(first_run.files.folder, tmp_path / "moved")
    return type(first_run.files)(folder, first_run.files.name)


@pytest.fixture
def serve():
    servers = []

    def start(*arguments, **options):
        servers.append(review_server(ReviewOptions(*arguments, **options)))
        threading.Thread(target=servers[-1].serve_forever, args=[0.02], daemon=True).start()
        return servers[-1]

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def page(browser):
    """Fails the test if a script does, or if anything is fetched from another machine."""
    page, faults = browser.new_page(viewport={"width": 1366, "height": 720}), []
    local = ("file:", "data:", "blob:", "http://127.0.0.1:")
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda sent: sent.url.startswith(local) or faults.append(sent.url))
    yield page
    page.close()
    assert not faults
