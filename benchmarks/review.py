"""How soon `metaclean review` shows the table and the queue of a large BIDS derivative.

One simulated run is cleaned, and its files are linked under every other person's name.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import metaclean
from tests.bids.trees import add_run
from tests.report.browsers import launch

FIRST = "sub-0000"


def multiply(root: Path, count: int) -> None:
    files = [path for path in (root / FIRST).rglob("*") if path.is_file()]
    for name in (f"sub-{number:04}" for number in range(1, count)):
        for path in files:
            copy = root / str(path.relative_to(root)).replace(FIRST, name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if path.name.endswith("metaclean_bold.json"):
                copy.write_text(path.read_text().replace(FIRST, name))
            else:
                os.link(path, copy)


def cpu_seconds(pid: int) -> float:
    ticks = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def measure(out: Path) -> None:
    command = [sys.executable, "-m", "metaclean", "review", str(out), "--no-browser"]
    environment = os.environ | {"XDG_STATE_HOME": str(out.with_name("state"))}
    with sync_playwright() as playwright:
        page = launch(playwright, "chromium").new_page(viewport={"width": 1366, "height": 720})
        browser = page.context.new_cdp_session(page)
        browser.send("Performance.enable", {"timeDomain": "threadTicks"})
        start, used = time.perf_counter(), 0.0
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=environment
        ) as server:
            try:
                url = server.stdout.readline().split()[-1]
                for name in ("", "", "queue"):
                    page.goto(url + name)
                    seconds, own = time.perf_counter() - start, cpu_seconds(server.pid) - used
                    metrics = browser.send("Performance.getMetrics")["metrics"]
                    drawing = next(one["value"] for one in metrics if one["name"] == "TaskDuration")
                    print(
                        f"{name or 'table'}: {seconds:.2f} s; "
                        f"CPU {own:.2f} s in the server and {drawing:.2f} s in the page"
                    )
                    page.goto("about:blank")
                    start, used = time.perf_counter(), used + own
            finally:
                server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--folder", type=Path, help="keep the study here, and use it again")
    options = parser.parse_args()
    folder = options.folder or Path(tempfile.mkdtemp())
    if not (folder / "out").exists():
        add_run(folder / "fmriprep", f"{FIRST}_task-rest")
        metaclean.clean_dataset(
            folder / "fmriprep", folder / "out", None, metaclean.Settings(dim=30)
        )
        for root in (folder / "fmriprep", folder / "out"):
            multiply(root, options.runs)
    print("From the command's start, then for each further page:")
    measure(folder / "out")
    if not options.folder:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
