"""The pages' code runs as written; where it needs a reader's own data, it at least parses."""

import ast
import re
import shlex
import shutil
from pathlib import Path
from string import Template

import nibabel as nib
import numpy as np
import pytest

import metaclean
from metaclean.cli import build_parser, main
from metaclean.simulate.task import AMPLITUDE, HAND_AREAS_MM

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    found = re.findall(
        r"^```(sh|bash|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL
    )
    return [(language, code.replace("\\\n", "")) for language, code in found]


def follow(name, with_shell=True):
    """Run a page from top to bottom, and give its Python variables."""
    python, shell = {}, {}
    for language, code in blocks(ROOT / "docs" / name):
        if language == "python":
            exec(code, python)
            continue
        for line in code.splitlines() if with_shell else ():
            program, *words = shlex.split(Template(line).substitute(shell), comments=True)
            if "=" in program:
                shell.update([program.split("=")])
            else:
                assert program == "metaclean" and main(words) == 0, line
    return python


def test_the_tutorial_finds_the_simulated_activation(empty_folder):
    found = follow("tutorial.md")
    peak = found["clusters"].loc[0, ["X", "Y", "Z"]].to_numpy(float)
    assert np.linalg.norm(peak - HAND_AREAS_MM["left"]) < 8
    assert np.flatnonzero(found["left_out"]).tolist() == [0, 1, 2]
    assert found["matrix"].shape == (20, 20) and np.isfinite(found["matrix"]).all(axis=None)
    assert set(found["record"]["comparison"]) == {"none", "motion24", "compcor", "metaclean"}


@pytest.mark.parametrize("name", ["commands.md", "choosing.md", "python.md", "nipype.md"])
def test_pages_run_on_the_example(name, empty_folder):
    example = metaclean.example_run("example")
    shutil.copy(example.events, "events.tsv")
    shutil.copy(example.bold, "bold.nii.gz")
    shutil.copy(next(example.bold.parent.glob("*timeseries.tsv")), "confounds.tsv")
    follow(name)
    assert any(empty_folder.rglob("*_desc-metaclean_bold.nii.gz"))


@pytest.mark.parametrize(
    ("name", "variable", "shape"),
    [
        ("connectomes.md", "matrix", (20, 20)),
        ("fingerprints.md", "summary", ()),
        ("encoders.md", "probabilities", (16, 2)),
    ],
)
def test_the_analyses_python_runs(name, variable, shape, empty_folder):
    assert np.shape(follow(name, with_shell=False)[variable]) == shape


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_function_exists(page):
    parser = build_parser()
    for language, code in blocks(page):
        if language == "python":
            ast.parse(code)
            assert set(re.findall(r"(?<![\w./-])metaclean\.(\w+)\(", code)) <= set(
                metaclean.__all__
            )
        for line in re.findall(r"^ *metaclean (.*)", code, re.MULTILINE):
            words = shlex.split(re.sub(r"\$\(.*?\)", "1", line), comments=True)
            assert parser.parse_args(words).handler


def test_the_example_has_its_stated_effect_and_spares_other_folders(empty_folder):
    from nilearn.glm.first_level import make_first_level_design_matrix

    example = metaclean.example_run("example")
    image = nib.load(example.bold)
    design = make_first_level_design_matrix(2 * np.arange(120) + 1, example.events, "spm")
    for condition, centre in HAND_AREAS_MM.items():
        voxel = nib.affines.apply_affine(np.linalg.inv(image.affine), centre).round().astype(int)
        effects = np.linalg.lstsq(design[3:], image.dataobj[(*voxel, slice(3, None))])[0]
        assert effects[design.columns.get_loc(condition)] == pytest.approx(AMPLITUDE, rel=0.6)
    assert metaclean.example_run("example") == example
    with pytest.raises(metaclean.InputError, match="not empty"):
        metaclean.example_run(example.bold.parent)


def test_the_citation_names_this_version():
    assert f"\nversion: {metaclean.__version__}\n" in (ROOT / "CITATION.cff").read_text()
