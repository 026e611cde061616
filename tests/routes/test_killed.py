"""A rerun completes a job that was killed between two of its final renames."""

import shutil
import sys

import numpy as np
import pytest

from tests.bids.trees import make_feat, series_of
from tests.routes.killing import was_killed
from tests.routes.study import command, contents

BOLD = "rest.feat/filtered_func_data.nii.gz"
ICA = "out/filtered_func_data.ica"
RUN = f"run {BOLD} -o out --dim 9 --no-report"
# What was done before, and then the command that is killed.
JOBS = {
    "label": ([RUN], f"label {ICA} --threshold 100"),
    "first run": ([], RUN),
    "second run": ([RUN], f"{RUN} --dim 7"),
    "first fix": ([], "fix rest.feat"),
    "second fix": (["fix rest.feat"], "fix rest.feat -m -A"),
    "review": ([RUN], f"review {ICA} --apply --labels mine.txt"),
}


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
@pytest.mark.parametrize("job", JOBS)
def test_the_rerun_gives_what_an_undisturbed_job_does(job, tmp_path, monkeypatch):
    earlier, line = JOBS[job]
    start, study = tmp_path / "start", tmp_path / "study"
    make_feat(study / "rest.feat")
    (study / "mine.txt").write_text("[2]\n")
    monkeypatch.chdir(study)
    for step in earlier:
        command(*step.split())
    shutil.copytree(study, start)

    def finish():
        command(*line.split())
        files = contents(study)
        images = {name: series_of(name) for name in files if name.endswith(".nii.gz")}
        labels = {name: text for name, text in files.items() if name.endswith(".txt")}
        return sorted(files), images, {name: text.splitlines()[-1] for name, text in labels.items()}

    names, images, labels = finish()
    for number in (1, 2, 3, 5, 9, 14):
        monkeypatch.chdir(tmp_path)
        shutil.rmtree(study)
        monkeypatch.chdir(shutil.copytree(start, study))
        if not was_killed(number, [*line.split(), "--quiet"], study):
            assert number > 2
            break
        found_names, found_images, found_labels = finish()
        assert (found_names, found_labels) == (names, labels), f"killed at rename {number}"
        for name, series in images.items():
            np.testing.assert_allclose(found_images[name], series, atol=0.01, err_msg=name)
