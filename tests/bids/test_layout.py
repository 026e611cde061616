import json
import os
from pathlib import Path

import pytest

from metaclean import Settings, clean_dataset
from metaclean.core.errors import InputError
from metaclean.core.options.bids import OutputOptions
from metaclean.layouts.bids.discovery import find_root, find_runs
from metaclean.layouts.bids.job import Job
from metaclean.layouts.bids.selection import Selection, choose_derivatives, in_space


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


BOLD, MASK = "desc-preproc_bold.nii.gz", "desc-brain_mask.nii.gz"
TABLE, CIFTI = "desc-confounds_timeseries.tsv", "space-fsLR_den-91k_bold.dtseries.nii"
ECHOES = [f"echo-{number}" for number in (1, 2, 3)]


@pytest.mark.parametrize(
    ("files", "run", "decomposed", "n_images"),
    [
        (
            f"part-mag_{BOLD} part-mag_{MASK} part-mag_{TABLE} {CIFTI} part-phase_{BOLD} "
            "hemi-L_space-fsaverage5_bold.func.gii",
            "_part-mag",
            "_part-mag",
            3,
        ),
        (f"part-mag_{BOLD} {MASK} {TABLE} {CIFTI}", "", "_part-mag", 2),
        (
            f"run-1_acq-b_{BOLD} acq-b_run-01_{MASK} acq-b_run-01_{TABLE} acq-b_run-1_{CIFTI}",
            "_acq-b_run-01",
            "_run-1_acq-b",
            2,
        ),
        (
            f"desc-preproc_space-T1w_bold.nii.gz space-T1w_{MASK} {TABLE}",
            "",
            "_space-T1w",
            1,
        ),
        (
            "bold_run-1_space-T1w_preproc.nii.gz bold_run-1_space-T1w_brainmask.nii.gz "
            "bold_run-1_confounds.tsv",
            "_run-1",
            "_run-1_space-T1w",
            1,
        ),
        (" ".join([*(f"{echo}_{BOLD}" for echo in ECHOES), MASK, TABLE]), "", "_echo-2", 3),
        (
            " ".join(f"{echo}_{own}" for echo in ECHOES for own in (BOLD, MASK, TABLE)),
            "",
            "_echo-2",
            3,
        ),
        (f"echo-1_{BOLD} echo-1_{MASK} echo-1_{TABLE} {CIFTI}", "_echo-1", "_echo-1", 2),
    ],
    ids=[
        *("part-mag", "part-mag on the image alone", "order and padding", "desc before space"),
        *("entities after the suffix", "echoes alone", "a table for each echo", "one echo"),
    ],
)
def test_files_of_one_acquisition_make_one_run(tmp_path, files, run, decomposed, n_images):
    job = job_of(touch(tmp_path, *(f"sub-01_task-a_{name}" for name in files.split())))
    assert job.run.name == f"sub-01_task-a{run}"
    assert job.decomposed.name == f"sub-01_task-a{decomposed}"
    assert len(job.images) == n_images and job.decomposed.mask and job.run.confounds
    assert ("echo-2" in job.run.confounds.name) == (f"echo-2_{TABLE}" in files)


def test_runs_that_differ_only_in_part_stay_apart(tmp_path):
    files = [f"sub-01_task-a_{part}{own}" for part in ("", "part-mag_") for own in (BOLD, TABLE)]
    runs = Selection().runs(touch(tmp_path, *files))
    assert [(run.name, len(run.images)) for run in runs] == [
        ("sub-01_task-a", 1),
        ("sub-01_task-a_part-mag", 1),
    ]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["desc-hmc_boldref.nii.gz", "desc-coreg_boldref.nii.gz", MASK], "--level full"),
        ([TABLE, CIFTI], "only surfaces"),
        (["bold.nii.gz"], "add `fmriprep`"),
    ],
)
def test_dataset_with_nothing_to_decompose_gives_the_true_cause(tmp_path, files, cause):
    root = touch(tmp_path / "in", *(f"sub-01_task-a_{name}" for name in files))
    with pytest.raises(InputError, match=cause):
        clean_dataset(root, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("asked", "matching"),
    [
        ("fsaverage:den-10k", ["fsaverage5", "fsaverage_den-10k"]),
        ("fsaverage5", ["fsaverage5", "fsaverage_den-10k"]),
        ("fsaverage:den-164k", ["fsaverage"]),
        ("fsaverage", ["fsaverage", "fsaverage_den-10k"]),
        ("fsaverage:den-41k:den-164k", ["fsaverage", "fsaverage6"]),
        ("MNIInfant:cohort-2", ["MNIInfant+2", "MNIInfant_cohort-2"]),
    ],
)
def test_other_spellings_of_a_space(tmp_path, asked, matching):
    surfaces = ["fsaverage", "fsaverage5", "fsaverage6", "fsaverage_den-10k"]
    files = [f"space-{space}_hemi-L_bold.func.gii" for space in surfaces]
    files += [f"space-MNIInfant{cohort}_{BOLD}" for cohort in ("+2", "_cohort-2", "_cohort-3")]
    [run] = Selection().runs(touch(tmp_path, *(f"sub-01_task-a_{name}" for name in files)))
    found = [own.name.split("space-")[1] for own in run.images if in_space(own, asked)]
    assert sorted(name.removesuffix("_hemi-L") for name in found) == matching


def test_fmripreps_folder_is_found_among_the_derivatives(tmp_path):
    func, anat = touch(tmp_path / "a=1", f"sub-01_task-a_{BOLD}"), tmp_path / "b"
    (anat / "sub-01" / "anat").mkdir(parents=True)
    (tmp_path / "freesurfer").mkdir()
    for words in (
        [f"smriprep={anat}", f"fmriprep={func}"],
        [str(anat), f"fmriprep-24.1={func}", str(tmp_path / "freesurfer")],
    ):
        assert choose_derivatives(words) == (func, [anat])
    other = touch(tmp_path / "c", f"sub-01_task-a_{BOLD}")
    with pytest.raises(InputError, match="2 of these folders"):
        choose_derivatives([str(func), str(other)])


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


@pytest.mark.parametrize("entry", ["BOLD", "func", "Bold "])
def test_filter_under_another_name_is_applied(tree, entry):
    (tree / "filter.json").write_text(json.dumps({entry: {"Task": " nback"}}))
    [run] = Selection(filter_file=tree / "filter.json").runs(tree)
    assert run.name == "sub-01_ses-b_task-nback"


@pytest.mark.parametrize(
    "content",
    [
        {"bold": {"sesion": "a"}},
        {"session": "a"},
        {"blod": {"task": "rest"}},
        {"bold": {"task": "rest"}, "func": {"run": 1}},
        {"bold": {"task": ["rest", "n.*"]}},
        {"bold": {"run": [1, True]}},
        {"bold": {"run": [1, float("nan")]}},
    ],
)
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
        (Selection(tasks="motor"), "no preprocessed BOLD run with the chosen task .motor"),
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
