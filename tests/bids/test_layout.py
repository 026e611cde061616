import json
import os
from pathlib import Path

import pytest

from metaclean import Settings
from metaclean.core.errors import InputError
from metaclean.core.options.bids import OutputOptions
from metaclean.layouts.bids.discovery import find_root, find_runs
from metaclean.layouts.bids.job import Job
from metaclean.layouts.bids.selection import Selection


def touch(root, *names):
    for name in names:
        parts = [part for part in name.split("_") if part[:4] in ("sub-", "ses-")]
        root.joinpath(*parts, "func").mkdir(parents=True, exist_ok=True)
        root.joinpath(*parts, "func", name).touch()
    return root


def job_of(root, *spaces):
    [run] = Selection().runs(root)
    return Job(run, root / "out", Settings(), None, OutputOptions(output_spaces=spaces))


def test_real_tree_with_two_templates(shared_data):
    job = job_of(shared_data / "formats" / "fmriprep-24.1.1")
    assert job.run.name == "sub-042_task-restingstate"
    assert [image.name.split("_", 2)[2] for image in job.images] == [
        "space-MNI152NLin2009cAsym",
        "space-MNI152NLin6Asym_res-02",
    ]
    assert all(image.name in image.mask.name and image.sidecar for image in job.images)
    assert job.run.confounds.name.endswith("desc-confounds_timeseries.tsv")


def test_real_tree_with_a_session_and_surfaces(shared_data):
    job = job_of(shared_data / "formats" / "fmriprep-23.2.0")
    assert job.run.folder == Path("sub-dd/ses-2/func")
    assert job.decomposed.name.endswith("run-4_space-T1w")
    assert [image.extension for image in job.images] == [".nii.gz", *[".func.gii"] * 4]


@pytest.mark.parametrize(
    ("files", "images"),
    [
        (
            "bold_space-T1w_preproc.nii.gz bold_space-T1w_brainmask.nii.gz bold_confounds.tsv "
            "bold_space-fsaverage5.L.func.gii "
            "bold_space-T1w_variant-smoothAROMAnonaggr_preproc.nii.gz",
            {"space-T1w", "hemi-L_space-fsaverage5"},
        ),
        (
            "space-T1w_desc-preproc_bold.nii.gz space-T1w_desc-brain_mask.nii.gz "
            "desc-confounds_regressors.tsv space-fsaverage5_hemi-L.func.gii "
            "space-fsLR_den-91k_bold.dtseries.nii space-T1w_desc-smoothAROMAnonaggr_bold.nii.gz",
            {"space-T1w", "space-fsaverage5_hemi-L", "space-fsLR_den-91k"},
        ),
        (
            "space-T1w_desc-preproc_bold.nii space-T1w_desc-brain_mask.nii "
            "desc-confounds_timeseries.tsv echo-1_desc-preproc_bold.nii.gz "
            "echo-2_desc-preproc_bold.nii.gz space-T1w_boldref.nii.gz",
            {"space-T1w", "echo-1", "echo-2"},
        ),
    ],
    ids=["version 1.0", "versions 1.2 to 20", "multi-echo"],
)
def test_names_of_every_age_make_one_run(tmp_path, files, images):
    job = job_of(touch(tmp_path, *(f"sub-01_task-a_{name}" for name in files.split())))
    assert {image.name.removeprefix("sub-01_task-a_") for image in job.images} == images
    assert job.decomposed.name == "sub-01_task-a_space-T1w"
    assert job.decomposed.mask and job.run.confounds


@pytest.fixture
def tree(tmp_path):
    runs = ["sub-01_ses-a_task-rest_run-01", "sub-01_ses-b_task-rest_acq-mb_run-02"]
    runs += ["sub-01_ses-b_task-nback", "sub-010_task-rest", "sub-02_task-rest"]
    return touch(tmp_path, *(f"{run}_space-T1w_desc-preproc_bold.nii.gz" for run in runs))


@pytest.mark.parametrize(
    ("selection", "count"),
    [
        (Selection(), 5),
        (Selection("01"), 3),
        (Selection(["sub-02/", "010,02"]), 2),
        (Selection(sessions=["ses-b"]), 2),
        (Selection("01", tasks="rest"), 2),
    ],
)
def test_flags_choose_runs(tree, selection, count):
    assert len(selection.runs(tree)) == count


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ({"datatype": "func", "suffix": "bold", "run": 2}, 1),
        ({"run": [1.0, "02"]}, 2),
        ({"acquisition": None, "session": "*"}, 2),
        ({"acquisition": "<Query.ANY: 2>"}, 1),
        ({"task": ["nback", "other"], "space": "T1w"}, 1),
    ],
)
def test_filter_file_chooses_runs(tree, query, count):
    (tree / "filter.json").write_text(json.dumps({"t1w": {"session": "a"}, "bold": query}))
    assert len(Selection(filter_file=tree / "filter.json").runs(tree)) == count


@pytest.mark.parametrize("content", [{"bold": {"sesion": "a"}}, {"session": "a"}])
def test_filter_that_would_be_ignored_is_refused(tree, content):
    (tree / "filter.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=r"filter\.json"):
        Selection(filter_file=tree / "filter.json").runs(tree)


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        (Selection("03"), "no folder sub-03"),
        (Selection([""]), "empty"),
        (Selection("01/../sub-02"), "no folder"),
        (Selection(tasks="motor"), "no preprocessed BOLD run with the chosen task"),
    ],
)
def test_selection_of_nothing_is_an_error(tree, selection, message):
    with pytest.raises(InputError, match=message):
        selection.runs(tree)


def test_other_subjects_are_not_opened(tree, monkeypatch):
    opened = []
    for name in ("scandir", "listdir"):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda path, real=real: opened.append(path) or real(path))
    assert len(Selection("02").runs(tree)) == 1
    assert opened and all("sub-02" in str(path) for path in opened)


def test_legacy_layout_is_entered(tmp_path):
    touch(tmp_path / "fmriprep", "sub-01_task-a_desc-preproc_bold.nii.gz")
    assert len(find_runs(find_root(tmp_path), "sub-01")) == 1


def test_spaces_are_chosen_as_fmriprep_spells_them(tmp_path):
    spaces = ["", "_space-T1w", "_space-MNI152NLin6Asym_res-02", "_space-MNI152NLin6Asym_res-1"]
    touch(tmp_path, *(f"sub-01_task-a{space}_desc-preproc_bold.nii.gz" for space in spaces))

    def chosen(*asked):
        return [own.name.removeprefix("sub-01_task-a") for own in job_of(tmp_path, *asked).images]

    assert chosen()[0] == ""
    assert chosen("MNI152NLin6Asym:res-2") == [spaces[2]]
    assert chosen("anat", "func") == spaces[:2]
    with pytest.raises(InputError, match="not preprocessed in fsLR"):
        chosen("fsLR")
