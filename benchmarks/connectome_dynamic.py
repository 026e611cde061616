"""``metaclean dynamic`` on HCP's 400 runs: findings, time and memory. Other options go to it."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from connectome_data import parser, write_hcp_table

if __name__ == "__main__":
    options, passed_on = parser(__doc__).parse_known_args()
    atlas = options.data / "connectome" / "atlases" / "schaefer100_7net_subcortex119.nii.gz"
    decoding = ["--atlas-file", atlas, "--neurosynth", options.data / "connectome" / "neurosynth"]
    with tempfile.TemporaryDirectory() as scratch:
        table, out = write_hcp_table(options.data, Path(scratch)), Path(scratch, "out")
        command = [sys.executable, "-m", "metaclean", "dynamic", table, "-o", out, "-q"]
        start = time.perf_counter()
        subprocess.run([*command, *decoding, *passed_on], check=True)
        elapsed, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        print(
            pd.read_table(out / "identifiability_by_window.tsv", index_col=0).round(3).T.to_string()
        )
        print(pd.read_table(out / "network_timescales.tsv").iloc[:, :3].to_string(index=False))
        print(pd.read_table(out / "topics.tsv").iloc[:, :2].dropna().round().to_string(index=False))
    cpu = used.ru_utime + used.ru_stime
    print(f"{elapsed:.0f} s elapsed, {cpu:.0f} s of CPU, {used.ru_maxrss / 1e6:.2f} GB")
