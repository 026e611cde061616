"""What finding runs, and going through Nipype, add to the work itself."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import metaclean
from nipype_interfaces import MetaClean, init_metaclean_wf

N_SUBJECTS = 1000


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def finding(data: Path, folder: Path) -> None:
    """Each subject has the file names of a real fMRIPrep 24 subject."""
    names = [path.name for path in (data / "formats/fmriprep-24.1.1/sub-042/func").iterdir()]
    for subject in (f"sub-{number:04d}" for number in range(N_SUBJECTS)):
        (folder / subject / "func").mkdir(parents=True)
        for name in names:
            (folder / subject / "func" / name.replace("sub-042", subject)).touch()
    one = seconds(lambda: metaclean.Selection("0500").runs(folder))
    every = seconds(lambda: metaclean.Selection().runs(folder))
    # The images are empty, so the command ends as soon as it has found and opened the run.
    command = [sys.executable, "-m", "metaclean", "bids", folder, folder / "out", "participant"]
    command += ["--participant-label", "0500"]
    whole = seconds(lambda: subprocess.run(command, capture_output=True, check=False))
    print(f"Finding 1 of {N_SUBJECTS} subjects: {one:.3f} s; as a command: {whole:.2f} s")
    print(f"Finding them all: {every:.2f} s")


def nipype(scan: Path, folder: Path, repeats: int) -> None:
    from nipype import Node, logging

    logging.getLogger("nipype.workflow").setLevel("ERROR")
    bold, mask = scan / "bold.nii.gz", scan / "mask.nii.gz"

    def function(out: str) -> None:
        metaclean.run(bold, out, mask=mask, report=False, nthreads=1)

    def node(out: str) -> None:
        Node(MetaClean(in_file=bold, mask=mask, report=False), "node", base_dir=out).run()

    def workflow(out: str) -> None:
        flow = init_metaclean_wf(bold)
        flow.base_dir, flow.inputs.inputnode.mask = out, os.fspath(mask)
        flow.run()

    function(tempfile.mkdtemp(dir=folder))  # imports torch
    times: dict[Callable, list[float]] = {function: [], node: [], workflow: []}
    for way in [*times] * repeats:
        times[way].append(seconds(lambda way=way: way(tempfile.mkdtemp(dir=folder))))
    medians = (f"{way.__name__} {statistics.median(own):.2f} s" for way, own in times.items())
    print(f"{scan.name}: {', '.join(medians)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=Path("../shared/data"))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        finding(arguments.data, Path(folder))
        for name in ("pyneal", "happy"):
            nipype(arguments.data.absolute() / "runs" / name, Path(folder), arguments.repeats)


if __name__ == "__main__":
    main()
