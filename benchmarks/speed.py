"""Each feature beside its peers, as whole processes: wall time, CPU time and peak memory.

This script imports nothing heavy, because a child's peak memory starts from its parent's.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

HERE = Path(__file__).parent
PYTHON = (sys.executable,)
METACLEAN = (*PYTHON, "-m", "metaclean")
# Voxel size in mm, volumes, TR and sources.
SIMULATED = {
    "template-3mm": (3, 300, 2, 45),
    "template-2mm": (2, 200, 1.5, 45),
    "250-components": (2, 260, 0.8, 250),
    "hcp-size": (2, 1200, 0.72, 200),
    "usual": (3.5, 200, 2, 30),
    "10x-volumes": (3.5, 2000, 2, 30),
    "10x-voxels": (1.6, 200, 2, 30),
    "10x-components": (3.5, 2000, 2, 300),
}
CALL = """import sys, metaclean
for n in range(int(sys.argv[3])):
    metaclean.run(sys.argv[1], f"{sys.argv[2]}/{n}", report=False)"""
NODE = """import sys, nipype, nipype_interfaces
from metaclean.core.runtime import granted_threads
node = nipype_interfaces.MetaClean(report=False, num_threads=granted_threads())
node = nipype.MapNode(node, ["in_file"], "clean", base_dir=sys.argv[2])
node.inputs.in_file = [sys.argv[1]] * int(sys.argv[3])
node.run()"""
NILEARN = """import sys, numpy, nilearn.image
bold, mask, mixing, out = sys.argv[1:]
noise = numpy.loadtxt(mixing)[:, ::2]
options = dict(detrend=False, standardize=None, confounds=noise, mask_img=mask)
nilearn.image.clean_img(bold, **options).to_filename(out)"""

Command = Sequence[object]


@dataclass(frozen=True)
class Cost:
    """``timed_out`` makes each figure a lower bound."""

    wall: float
    cpu: float
    peak_gb: float
    timed_out: bool

    def __add__(self, other: "Cost") -> "Cost":
        peak_gb, timed_out = max(self.peak_gb, other.peak_gb), self.timed_out or other.timed_out
        return Cost(self.wall + other.wall, self.cpu + other.cpu, peak_gb, timed_out)


def measure(command: Command, limit: float) -> Cost:
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        timer = threading.Timer(limit, process.kill)
        timer.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        finally:
            timer.cancel()
        wall, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if process.returncode and wall < limit:
            log.seek(0)
            sys.exit(f"{process.args} failed:\n{log.read()}")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    peak_gb = usage.ru_maxrss * bytes_per_unit / 1e9
    return Cost(wall, usage.ru_utime + usage.ru_stime, peak_gb, wall >= limit)


@dataclass(frozen=True)
class Bench:
    """``work`` keeps the simulated inputs, and ``out`` is emptied before each measurement."""

    data: Path
    work: Path
    out: Path
    baseline: Path | None
    repeats: int
    limit: float

    def folder(self, name: str) -> Path:
        """A folder with bold.nii.gz, mask.nii.gz and plain.ica."""
        if name not in SIMULATED:
            return self.data / "runs" / name
        if not (self.work / name / "bold.nii.gz").exists():
            arguments = (HERE / "speed_inputs.py", self.work / name, *SIMULATED[name])
            subprocess.run([*PYTHON, *map(str, arguments)], check=True)
        return self.work / name

    def row(self, job: str, tool: str, *steps: Command, ours: Cost | None = None) -> Cost:
        """Print the median of the repeats. A job that takes over a minute runs once."""
        costs: list[Cost] = []
        while len(costs) < self.repeats and not any(cost.wall > 60 for cost in costs):
            shutil.rmtree(self.out)
            self.out.mkdir()
            costs.append(sum((measure(step, self.limit) for step in steps), Cost(0, 0, 0, False)))
        median = statistics.median_low(cost.wall for cost in costs)
        cost = next(cost for cost in costs if cost.wall == median)
        over = "over " if cost.timed_out else ""
        ratio = f"{over}{cost.wall / ours.wall:.1f}x" if ours else ""
        figures = f"{over}{cost.wall:.2f} | {cost.cpu:.1f} | {cost.peak_gb:.2f}"
        print(f"| {job} | {tool} | {figures} | {ratio} |", flush=True)
        return cost


def count_components(ica: Path) -> int:
    return len((ica / "melodic_mix").read_text().partition("\n")[0].split())


def every_second(count: int) -> str:
    return ",".join(map(str, range(1, count + 1, 2)))


def regfilt(folder: Path, ica: Path, count: int, out: Path) -> Command:
    inputs = ("-i", folder / "bold.nii.gz", "-m", folder / "mask.nii.gz", "-d", ica / "melodic_mix")
    return "fsl_regfilt", *inputs, "-f", every_second(count), "-o", out / "clean.nii.gz"


def whole_runs(bench: Bench, names: Sequence[str], dim: int = 0) -> None:
    """The peers are given the mask and our number of components, and label nothing."""
    for name in names:
        folder, out, job = bench.folder(name), bench.out, f"run, {name}"
        bold, mask = folder / "bold.nii.gz", folder / "mask.nii.gz"
        command = (*METACLEAN, "run", bold, "-o", out, "--no-report", "--dim", dim)
        ours = bench.row(job, "metaclean", command)
        count = count_components(out / "bold.ica")
        if bench.baseline:
            command = (*PYTHON, bench.baseline, bold, mask, count, out / "clean.nii.gz")
            bench.row(job, "baseline", command, ours=ours)
        if shutil.which("melodic") and shutil.which("fsl_regfilt"):
            melodic = ("melodic", "-i", bold, "-m", mask, "--nobet", "-d", count, "-o", out / "ica")
            bench.row(job, "FSL", melodic, regfilt(folder, out / "ica", count, out), ours=ours)


def cleaning(bench: Bench) -> None:
    """In aggressive mode, which is all that nilearn has."""
    for name in ("forrest", "template-2mm"):
        folder, out, job = bench.folder(name), bench.out / "clean.nii.gz", f"clean, {name}"
        bold, mask, ica = (folder / file for file in ("bold.nii.gz", "mask.nii.gz", "plain.ica"))
        labels, count = bench.work / "noise.txt", count_components(ica)
        labels.write_text(every_second(count))
        options = ("--ica", ica, "--labels", labels, "--mask", mask, "--mode", "aggressive")
        ours = bench.row(job, "metaclean", (*METACLEAN, "clean", bold, *options, "-o", out))
        command = (*PYTHON, "-c", NILEARN, bold, mask, ica / "melodic_mix", out)
        bench.row(job, "nilearn", command, ours=ours)
        if shutil.which("fsl_regfilt"):
            bench.row(job, "FSL", (*regfilt(folder, ica, count, bench.out), "-a"), ours=ours)


def labelling(bench: Bench) -> None:
    for name in ("forrest", "250-components"):
        command = (*METACLEAN, "label", bench.folder(name) / "plain.ica", "-o", bench.out)
        bench.row(f"label, {name}", "metaclean", command)


def interfaces(bench: Bench) -> None:
    bold, out = bench.folder("forrest") / "bold.nii.gz", bench.out
    bench.row("--help", "metaclean", (*METACLEAN, "--help"))
    bench.row("ica, forrest", "metaclean", (*METACLEAN, "ica", bold, "-o", out))
    bench.row("run with report, forrest", "metaclean", (*METACLEAN, "run", bold, "-o", out))
    for tool, script in (("Python", CALL), ("Nipype", NODE)):
        bench.row("run, forrest", tool, (*PYTHON, "-c", script, bold, out, 1))


def scaling(bench: Bench) -> None:
    for name in ("usual", "10x-volumes", "10x-voxels", "10x-components"):
        options = ("-o", bench.out, "--no-report", "--dim", SIMULATED[name][-1])
        command = (*METACLEAN, "run", bench.folder(name) / "bold.nii.gz", *options)
        bench.row(f"run, {name}", "metaclean", command)
    for tool, script in (("Python", CALL), ("Nipype", NODE)):
        command = (*PYTHON, "-c", script, bench.folder("usual") / "bold.nii.gz", bench.out, 10)
        bench.row("10 usual runs", tool, command)


def other_script(bench: Bench, name: str) -> None:
    """A feature's own benchmark, which prints its own table."""
    print(f"\n{name}\n", flush=True)
    subprocess.run([*PYTHON, HERE / name, bench.data], check=True)


GROUPS: dict[str, Callable[[Bench], None]] = {
    "real": partial(whole_runs, names=["forrest", "happy"]),
    "template": partial(whole_runs, names=["template-3mm", "template-2mm"]),
    "clean": cleaning,
    "label": labelling,
    "interfaces": interfaces,
    "scaling": scaling,
    "hcp": partial(whole_runs, names=["hcp-size"], dim=200),
    "report": partial(other_script, name="report.py"),
    "bids": partial(other_script, name="bids_overheads.py"),
    "connectome": partial(other_script, name="connectome_speed.py"),
    "encoders": partial(other_script, name="encoders_hcp.py"),
}
SLOW = ("scaling", "hcp", "encoders")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=Path("../shared/data"))
    parser.add_argument("--baseline", type=Path, help="a script that takes BOLD MASK N OUT")
    parser.add_argument("--only", nargs="+", choices=GROUPS, help="the groups to run")
    parser.add_argument("--slow", action="store_true", help=f"also run {', '.join(SLOW)}")
    parser.add_argument("--work", type=Path, help="keep the simulated inputs in this folder")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--limit", type=float, default=1800, help="seconds for any one process")
    options = parser.parse_args()
    chosen = options.only or [name for name in GROUPS if options.slow or name not in SLOW]

    os.environ["NIPYPE_NO_ET"] = "1"  # no look for updates online
    with tempfile.TemporaryDirectory() as scratch:
        work, out = (options.work or Path(scratch)).resolve(), Path(scratch, "out")
        for folder in (work, out):
            folder.mkdir(parents=True, exist_ok=True)
        data = options.data.resolve()
        bench = Bench(data, work, out, options.baseline, options.repeats, options.limit)
        print("| Job | Tool | Wall s | CPU s | Peak GB | Wall over ours |")
        print("|---|---|---|---|---|---|")
        for name, group in GROUPS.items():
            if name in chosen:
                group(bench)


if __name__ == "__main__":
    main()
