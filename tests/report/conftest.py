import shutil
import threading

import pytest

import metaclean
from metaclean.core.options.review import ReviewOptions
from metaclean.io.names import RunFiles
from metaclean.workflows.study.serving import review_server
from tests.report.browsers import launch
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
    return RunFiles(folder, first_run.files.name)


@pytest.fixture(scope="session")
def first_study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for number in (1, 2, 3):
        bold, motion = write_bold(folder / "raw" / f"sub-0{number}", "rest.nii.gz")
        settings = {"dim": 6, "mode": "soft", "dummy_scans": number, "report": False}
        metaclean.run(bold, folder / "out" / f"sub-0{number}", motion=motion, **settings)
    return folder


@pytest.fixture
def study(first_study, tmp_path):
    """Three people's runs, all named rest, under ``tmp_path / "out"``."""
    shutil.copytree(first_study, tmp_path, dirs_exist_ok=True)
    return [RunFiles(folder, "rest") for folder in sorted(tmp_path.glob("out/sub-*"))]


@pytest.fixture
def serve(tmp_path_factory, monkeypatch):
    """Starts a server. Its ``stop()`` ends it early."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    servers = []

    def start(*arguments, **options):
        servers.append(server := review_server(ReviewOptions(*arguments, **options)))
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        server.stop = lambda: (server.shutdown(), server.server_close())
        return server

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="package")
def browsers(tmp_path_factory):
    """Each is started when it is first asked for, by name."""
    started = {}
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:

        def get(name):
            if name not in started:
                started[name] = launch(playwright, name, tmp_path_factory.mktemp(name))
            return started[name]

        yield get
        for browser in started.values():
            browser.close()


@pytest.fixture
def page(browsers, request):
    """Fails the test if a script does, or if anything is fetched from another machine."""
    browser, faults = browsers(getattr(request, "param", "chromium")), []
    context = browser.new_context(viewport={"width": 1366, "height": 720})
    local = ("file:", "data:", "blob:", "http://127.0.0.1:", "http://localhost:")
    context.set_default_timeout(90_000)
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("request", lambda sent: sent.url.startswith(local) or faults.append(sent.url))
    yield context.new_page()
    context.close()
    assert not faults
