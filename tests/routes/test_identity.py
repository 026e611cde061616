"""No file is taken for another: a run is known by its content, not by its name or place."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from nipype import MapNode

from nipype_interfaces import Decompose, MetaClean
from tests.bids.trees import DUMMIES, N_VOLUMES, add_run, make_feat
from tests.routes.study import (
    CORRECTIONS,
    DIM,
    KEPT,
    QUICK,
    SOFT,
    assert_cleaned,
    cleaned_in,
    command,
    listed_noise,
    mixing_of,
    model_noise,
    only,
    record_of,
    write_noise,
)

EVERY = np.arange(N_VOLUMES - DUMMIES)
ROOT = Path(__file__).parents[2]


def assert_holds(out, bold):
    """The image, the decomposition and the labels in ``out`` are all those of ``bold``."""
    command("ica", bold, "-o", "own.ica", "--dim", DIM)
    ica = only(out, "*.ica")
    np.testing.assert_allclose(mixing_of(ica), mixing_of("own.ica"), atol=0.01)
    assert_cleaned(cleaned_in(out), bold, ica, model_noise(ica), EVERY)


@pytest.mark.parametrize(
    ("interface", "inputs"), [(Decompose, {}), (MetaClean, {"report": False})], ids=["ica", "run"]
)
def test_a_map_node_refuses_two_runs_of_one_name_in_one_folder(interface, inputs, people, tmp_path):
    interface = interface(out_dir=tmp_path / "out", dim=DIM, **inputs)
    node = MapNode(interface, ["in_file"], "each", base_dir=tmp_path)
    node.inputs.in_file = people
    with pytest.raises(Exception, match="InputError"):
        node.run()
    command("ica", people[0], "-o", "own.ica", "--dim", DIM)
    np.testing.assert_allclose(mixing_of(only("out", "*.ica")), mixing_of("own.ica"), atol=0.01)


def test_of_two_jobs_at_once_on_one_name_one_is_refused(people, tmp_path):
    start = [sys.executable, "-m", "metaclean", "run", "-q", "-o", tmp_path / "out", *QUICK]
    jobs = [subprocess.Popen([*map(str, start), bold], cwd=ROOT) for bold in people]
    statuses = [job.wait() for job in jobs]
    assert sorted(statuses) == [0, 1]
    assert_holds("out", people[statuses.index(0)])


@pytest.mark.parametrize("first_has_moved", [False, True])
def test_a_second_run_of_one_name_is_refused(first_has_moved, people, refused):
    command("run", people[0], "-o", "out", *QUICK)
    if first_has_moved:
        people[0].parent.rename("archive")
    assert "rest" in refused("run", people[1], "-o", "out", *QUICK)


def test_a_moved_input_is_still_the_same_run(people):
    command("run", people[0], "-o", "out", *QUICK)
    ica = only("out", "*.ica")
    write_noise(ica / CORRECTIONS, [2])
    moved = people[0].parent.rename("archive") / people[0].name
    command("run", moved, "-o", "out", *QUICK)
    assert_cleaned(cleaned_in("out"), moved, ica, [2], EVERY)


def test_new_content_at_the_same_path_replaces_the_old(people):
    command("run", people[0], "-o", "out", *QUICK)
    shutil.copy(people[1], people[0])
    command("run", people[0], "-o", "out", *QUICK)
    assert_holds("out", people[1])


def test_corrections_are_not_applied_to_new_content(people, refused):
    command("run", people[0], "-o", "out", *QUICK)
    ica = only("out", "*.ica")
    write_noise(ica / CORRECTIONS, [2])
    shutil.copy(people[1], people[0])
    refused("run", people[0], "-o", "out", *QUICK)
    refused("review", ica, "--apply")


def test_clean_refuses_another_persons_components(people, refused):
    command("ica", people[0], "-o", "anna.ica", "--dim", DIM)
    labels = write_noise("noise.txt", [1])
    arguments = ["--ica", "anna.ica", "--labels", labels, "-o", "x.nii.gz"]
    assert "anna.ica" in refused("clean", people[1], *arguments)
    command("clean", people[0], *arguments, "--mode", "soft")
    assert_cleaned("x.nii.gz", people[0], "anna.ica", [1], EVERY)


def test_fix_decomposes_again_when_its_data_was_replaced(people, tmp_path):
    feat, fresh = make_feat(tmp_path / "rest.feat"), make_feat(tmp_path / "fresh.feat")
    command("fix", feat)
    for folder in (feat, fresh):
        shutil.copy(people[1], folder / "filtered_func_data.nii.gz")
        command("fix", folder)
    ica, noise = fresh / "filtered_func_data.ica", listed_noise(only(fresh, "fix4melview*"))
    np.testing.assert_allclose(mixing_of(feat / ica.name), mixing_of(ica), atol=0.01)
    assert listed_noise(only(feat, "fix4melview*")) == noise
    assert_cleaned(feat / "filtered_func_data_clean.nii.gz", people[1], ica, noise, EVERY)


def test_hand_labels_never_meet_new_components(people, tmp_path, refused):
    feat = make_feat(tmp_path / "rest.feat")
    bold = feat / "filtered_func_data.nii.gz"
    decompose = ["ica", bold, "-o", feat / "filtered_func_data.ica"]
    command(*decompose, "--dim", DIM)
    labels = write_noise(feat / "hand_labels_noise.txt", [1, 3])
    assert labels.name in refused(*decompose, "--dim", DIM + 1)
    shutil.copy(people[1], bold)
    refused("fix", feat)
    refused("fix", "-a", labels)


@pytest.mark.parametrize("first_line", ["{original}/filtered_func_data.ica", "/gone/x.feat/x.ica"])
def test_fix_applies_labels_to_the_folder_that_holds_them(first_line, tmp_path):
    original = make_feat(tmp_path / "original.feat")
    command("fix", "-c", original)
    copy = shutil.copytree(original, tmp_path / "copy.feat")
    labels = only(copy, "fix4melview*")
    rows = labels.read_text().splitlines()[1:]
    labels.write_text("\n".join([first_line.format(original=original), *rows]))
    command("fix", "-a", labels)
    assert not list(original.glob("*data_clean.nii.gz"))
    bold, ica = copy / "filtered_func_data.nii.gz", copy / "filtered_func_data.ica"
    assert_cleaned(only(copy, "*data_clean.nii.gz"), bold, ica, listed_noise(labels), EVERY)


@pytest.mark.parametrize("change", [shutil.move, shutil.copytree])
@pytest.mark.parametrize("route", ["run", "bids"])
def test_a_moved_or_copied_study_is_cleaned_where_it_is_now(route, change, tmp_path):
    old, new = tmp_path / "old", tmp_path / "elsewhere" / "new"
    func = add_run(old / "fmriprep")
    flags = [*QUICK, "--fd-threshold", 0.5]
    if route == "run":
        bold, mask = only(func, "*bold.nii.gz"), only(func, "*mask.nii.gz")
        command("run", bold, "-o", old / "out", "--mask", mask, *flags)
    else:
        command("bids", old / "fmriprep", old / "out", "participant", "--nprocs", 1, *flags)
    new.parent.mkdir()
    change(old, new)
    left_behind = {path: path.read_bytes() for path in old.rglob("*.nii.gz")}
    ica = only(new, "*.ica")
    command("review", ica, "--apply", "--labels", write_noise("mine.txt", [2, 5]))
    assert_cleaned(cleaned_in(new), only(new, "*preproc_bold.nii.gz"), ica, [2, 5], KEPT)
    assert left_behind == {path: path.read_bytes() for path in old.rglob("*.nii.gz")}


def test_inputs_may_be_links_to_files_of_one_name(people, tmp_path):
    """As in DataLad, a link's name is the run's, and its target's name means nothing."""
    study = tmp_path / "study"
    study.mkdir()
    for bold in people:
        link = study / f"{bold.parent.name}.nii.gz"
        link.symlink_to(bold)
        command("run", link, "-o", study / "out", *QUICK)
    moved = study.rename(tmp_path / "moved")
    for bold in people:
        name = bold.parent.name
        ica = moved / "out" / f"{name}.ica"
        command("review", ica, "--apply", "--labels", write_noise("mine.txt", [2]))
        assert_cleaned(only(moved, f"{name}_*bold.nii.gz"), bold, ica, [2], EVERY)


def test_cleaning_onto_runs_output_leaves_nothing_that_describes_the_old_image(scan, tmp_path):
    command("run", scan.bold, "-o", "out", "--mask", scan.mask, *SOFT)
    cleaned, ica, report = cleaned_in("out"), only("out", "*.ica"), only("out", "*.html")
    old_page = report.read_bytes()
    labels = write_noise("mine.txt", [2])
    command("clean", scan.bold, "--ica", ica, "--labels", labels, "-o", cleaned, "--mode", "soft")
    assert_cleaned(cleaned, scan.bold, ica, [2])
    assert record_of(cleaned)["noise_components"] == [2]
    assert list(np.flatnonzero(pd.read_table(only("out", "*metrics.tsv")).label == "noise")) == [1]
    assert not report.exists() or report.read_bytes() != old_page
