"""What the report adds to a run, in CPU seconds on one thread, and how large it is."""

import argparse
import tempfile
import time
from pathlib import Path

import metaclean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=Path("../shared/data"))
    parser.add_argument("--runs", nargs="+", default=["forrest", "happy"])
    options = parser.parse_args()
    for name in options.runs:
        bold, seconds = options.data / "runs" / name / "bold.nii.gz", []
        with tempfile.TemporaryDirectory() as out:
            for report in (False, False, True):  # the first pass pays for the ICA and for torch
                start = time.process_time()
                result = metaclean.run(bold, out, report=report, nthreads=1)
                seconds.append(time.process_time() - start)
            size = result.files.report_file.stat().st_size / 1e6
        added = seconds[2] - seconds[1]
        print(f"{name}: {len(result.labels)} components, {added:.1f} s more, {size:.1f} MB")


if __name__ == "__main__":
    main()
