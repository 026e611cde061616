import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from metaclean.cli import main
from tests.bids.trees import MNI, T1W, add_run

RUN = "sub-01_task-rest"


@dataclass
class Study:
    root: Path
    out: Path

    def clean(self, *options, level="participant", report=False):
        """Soft cleaning unless ``options`` say otherwise, since plain regression can check it."""
        arguments = ["bids", self.root, self.out, level, "--nprocs", 1, "--mode", "soft", *options]
        return main([*map(str, arguments), "--report" if report else "--no-report"])

    def source(self, ending):
        return self.root / "sub-01" / "func" / f"{RUN}_{ending}"

    def output(self, ending):
        return self.out / "sub-01" / "func" / f"{RUN}_{ending}"

    def table(self, suffix):
        return pd.read_table(self.output(f"desc-metaclean_{suffix}.tsv"))

    @property
    def record(self):
        return json.loads(self.output(f"{T1W}_desc-metaclean_bold.json").read_text())

    @property
    def components(self):
        """The mixing matrix and the noise flags, as the tables give them."""
        return self.table("mixing").to_numpy(), np.array(self.table("metrics").label == "noise")

    def correct(self, *noise):
        path = self.output(f"{T1W}.ica") / "metaclean_corrections.txt"
        path.write_text(f"{list(noise)}\n")
        return path


@pytest.fixture
def study(tmp_path):
    """One run in one space, not yet cleaned."""
    add_run(tmp_path / "fmriprep")
    return Study(tmp_path / "fmriprep", tmp_path / "out")


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """One run in two volumes and two surfaces, cleaned. Only to be read."""
    folder = tmp_path_factory.mktemp("finished")
    add_run(folder / "fmriprep", spaces=(T1W, MNI), surfaces=True)
    study = Study(folder / "fmriprep", folder / "out")
    assert study.clean() == 0
    return study


@pytest.fixture
def cleaned(finished, tmp_path):
    """A copy of that, to change."""
    shutil.copytree(finished.root.parent, tmp_path / "copy")
    shutil.move(finished.root, finished.root.with_name("away"))  # as if the study had moved
    yield Study(tmp_path / "copy" / "fmriprep", tmp_path / "copy" / "out")
    shutil.move(finished.root.with_name("away"), finished.root)
