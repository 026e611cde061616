import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, stats

from metaclean.connectome.dynamic import decoding
from metaclean.connectome.dynamic.icc import EdgeIcc, edge_reliability
from metaclean.connectome.dynamic.timescales import analyse_timescale
from metaclean.connectome.dynamic.transients import (
    regularisation_weights,
    response_matrix,
    transients,
)
from metaclean.connectome.estimators import standardize
from metaclean.connectome.pairing import all_pairs
from metaclean.core.errors import InputError
from metaclean.io.connectome.atlas import load_atlas
from metaclean.io.connectome.neurosynth import read_neurosynth
from metaclean.workflows.connectome.dynamic import dynamic_fingerprint
from tests.connectome.cohorts import command, simulate_cohort, write_cohort


def anova_icc(first, second):
    ratio = stats.f_oneway(*np.transpose([first, second])).statistic
    return (ratio - 1) / (ratio + 1)


def test_the_analysis_equals_brute_force():
    cohort = simulate_cohort(people=4, frames=50, regions=6)
    scale = analyse_timescale(cohort, all_pairs(cohort), window=24, step=8)
    frames = np.array(
        [
            [
                np.corrcoef(run[start : start + 12].T)[np.triu_indices(6, 1)]
                for start in range(0, 39, 4)
            ]
            for run in cohort.series
        ]
    )
    test, retest = frames[::2], frames[1::2]
    full = np.array([[np.corrcoef(a, b)[0, 1] for b in np.vstack(retest)] for a in np.vstack(test)])
    blocks = full.reshape(4, 10, 4, 10).swapaxes(1, 2)
    np.testing.assert_allclose(scale.sample, full, atol=1e-5)
    np.testing.assert_allclose(scale.matrix, blocks.mean(axis=(2, 3)), atol=1e-5)

    for shift, curves, icc in (
        (0, scale.curves, scale.reliability.icc),
        (1, scale.mismatched_curves, scale.mismatched_icc),
    ):
        partners = np.roll(np.arange(4), -shift)
        paired = blocks[:, partners]
        # Frames enter in the order in which the pairs, from most to least alike, first name them.
        ranked = [
            np.unravel_index(np.argsort(-paired[p, p], axis=None), (10, 10)) for p in range(4)
        ]
        rows, columns = ([list(dict.fromkeys(own[side])) for own in ranked] for side in (0, 1))
        for count in range(1, 11):
            means = np.array(
                [
                    [
                        paired[p, q][np.ix_(rows[p][:count], columns[q][:count])].mean()
                        for q in range(4)
                    ]
                    for p in range(4)
                ]
            )
            expected = np.trace(means) / 4, (means.sum() - np.trace(means)) / 12
            np.testing.assert_allclose(curves[:, count - 1], expected, atol=1e-5)
        first = np.array([test[p, rows[p][0]] for p in range(4)])
        second = np.array([retest[partners[p], columns[p][0]] for p in range(4)])
        np.testing.assert_allclose(icc, list(map(anova_icc, first.T, second.T)), atol=1e-4)
        if not shift:
            starts = [[8 * rows[p][0], 8 * columns[p][0]] for p in range(4)]
            assert scale.best_seconds[0].tolist() == starts


def test_the_permutation_null_finds_only_reliable_edges():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 2, 30))
    values[:, :, :3] += 3 * rng.normal(size=(40, 1, 3))
    values[:, :, -1] = 0.5
    result = edge_reliability([values], 200, rng)
    assert np.flatnonzero(result.p_values < 0.05).tolist() == [0, 1, 2]
    assert result.icc[-1] == 0
    order = rng.permutation(40)
    assert EdgeIcc(values)(order)[0] == pytest.approx(
        anova_icc(values[:, 0, 0], values[order, 1, 0])
    )


def test_transients_mark_the_changes_and_solve_their_problem():
    response = response_matrix(100, 2.0)
    activity = np.zeros(response.shape[1])
    activity[-75:-55], activity[-30:-15] = 1, -1
    bold = response @ activity + np.random.default_rng(0).normal(0, 0.03, 100)
    found = transients(bold[:, None], 2.0)[:, 0]
    for onset, sign in ((25, 1), (45, -1), (70, -1), (85, 1)):
        assert sign * found[onset - 1 : onset + 2].sum() > 0.2 * np.abs(found).sum()

    # The same optimum by another route: a bounded problem in the rises and the falls.
    scores = standardize(bold[:, None])
    steps = response @ np.tri(len(activity))[:, 1:]
    steps = steps - steps.mean(axis=0)
    weight, design = regularisation_weights(scores)[0], np.hstack([steps, -steps])

    def cost(parts):
        error = design @ parts - scores[:, 0]
        return error @ error / 2 + weight * parts.sum(), design.T @ error + weight

    size = design.shape[1]
    best = optimize.minimize(cost, np.zeros(size), jac=True, bounds=[(0, None)] * size, tol=1e-12).x
    expected = np.subtract(*best.reshape(2, -1))[-100:]
    np.testing.assert_allclose(found, expected, atol=0.05)


@pytest.fixture
def neurosynth(tmp_path):
    """Sixty studies: those about "first" peak in the atlas's first block, the rest in its last."""
    folder, stem = tmp_path / "neurosynth", "data-neurosynth_version-7"
    folder.mkdir()
    about_first = np.arange(60) % 2 == 0
    peaks = np.where(about_first[:, None], [-8, -8, -6], [8, 8, 4])
    ids = np.arange(60) + 900
    table = pd.DataFrame(peaks, columns=list("xyz")).assign(id=ids)[::-1]
    table.to_csv(folder / f"{stem}_coordinates.tsv.gz", sep="\t", index=False)
    studies = pd.DataFrame({"id": ids, "space": ["MNI"] * 59 + ["TAL"]})
    studies.to_csv(folder / f"{stem}_metadata.tsv.gz", sep="\t", index=False)
    weights = np.transpose([about_first, ~about_first]) + np.random.default_rng(0).random((60, 2))
    features = folder / f"{stem}_vocab-LDA50_source-abstract_type-weight_features.npz"
    sparse.save_npz(features, sparse.csc_matrix(weights))
    (folder / f"{stem}_vocab-LDA50_vocabulary.txt").write_text("0_first\n1_last\n")
    return folder


def test_decoding_equals_brute_force(neurosynth, atlas):
    literature, volume = read_neurosynth(neurosynth), load_atlas(atlas)
    np.testing.assert_allclose(literature.peaks[0], [9.6, 10.0, -0.6], atol=0.1)  # from Talairach
    peaks = 2 * np.random.default_rng(0).integers(-14, 14, (200, 3))
    literature = decoding.Literature(
        literature.topics, literature.weights, peaks, np.arange(200) % 59
    )
    voxels = nib.affines.apply_affine(volume.affine, np.argwhere(volume.indices >= 0))
    near = np.linalg.norm(voxels[:, None] - peaks, axis=-1) <= 6
    labels = volume.indices[volume.indices >= 0]
    expected = np.array(
        [np.bincount(labels, near[:, literature.peak_studies == s].any(axis=1)) for s in range(60)]
    )
    active = decoding.active_voxels(literature, volume.indices, volume.affine, 8)
    np.testing.assert_array_equal(active, expected)
    r = stats.pearsonr(expected[:, :2].sum(axis=1), literature.weights[:, 1]).statistic
    z = decoding.topic_z(active, literature.weights, np.arange(8)[None] < 2)
    assert z[1, 0] == pytest.approx(np.arctanh(r) * np.sqrt(57))


def test_the_command_finds_the_regions_that_differ(tmp_path, atlas, neurosynth, rendering):
    cohort = simulate_cohort(people=16, runs=4, regions=8, individuality=0)
    for row, series in enumerate(cohort.series):
        series[:, 1] += (row // 4 - 7.5) / 2 * series[:, 0]
        series[:, 0] += (row // 4 % 4 - 1.5) * series[:, 2]
    names = "".join(
        f"{10 * (i + 1)}\t{name}\t{'AB'[i > 1]}\n" for i, name in enumerate(cohort.regions)
    )
    (tmp_path / "blocks.tsv").write_text(f"index\tname\tnetwork\n{names}")
    table, out = write_cohort(tmp_path / "cohort", cohort), tmp_path / "out"
    options = ["--windows", 40, 200, "--atlas-file", atlas, "--neurosynth", neurosynth]
    assert command("dynamic", table, "-o", out, *options) == 0
    summary = json.loads((out / "summary.json").read_text())
    assert summary["run_pairs"] == [["1", "3"], ["2", "4"]]
    assert (summary["best_window"], summary["topics_fast_to_slow"]) == (200, ["0_first"])
    networks = pd.read_table(out / "network_timescales.tsv", index_col=0)
    assert networks["strength_200"]["A"] > 2 * networks["strength_200"]["B"]
    peaks = pd.read_table(out / "region_timescales.tsv")["peak_window"]
    assert nib.load(out / "peak_timescale.nii.gz").dataobj[3, 3, 3] == peaks[0]
    assert all(rendering(path) for path in out.glob("*.png"))


def test_uneven_cohorts_and_default_windows(tmp_path, caplog):
    cohort = simulate_cohort(frames=60)
    cohort.series[0][:, 2] = 0
    cohort.series[1][:20, 3] = 1  # flat in some windows alone
    table = write_cohort(tmp_path, cohort.select(range(11)))
    short = table.with_name("sub-02_1.tsv")
    short.write_text("\n".join(short.read_text().splitlines()[:45]))
    summary = dynamic_fingerprint(table, tmp_path / "out", transients=True)
    assert [row["window"] for row in summary["by_window"]] == [7.2, 36, 72]
    assert "skipped the 144, 288, 576 s windows" in caplog.text
    assert (summary["excluded_participants"], summary["excluded_regions"]) == (
        ["sub-06"],
        ["region3"],
    )
    assert summary["by_window"][-1]["didiff"] > 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"windows": [36, 576]}, "576 s window is longer than run 1 of sub-01"),
        ({"step": 0}, "step: got 0"),
        ({"pairs": [(1, 1)]}, "two different runs"),
        ({"pairs": [(1, 5)]}, "no run is named '5'"),
        ({"neurosynth": "."}, "Add `atlas_file`"),
    ],
)
def test_refusals_leave_no_output(table, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        dynamic_fingerprint(table, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_damaged_database_is_explained(neurosynth):
    next(neurosynth.glob("*.npz")).write_text("not an archive")
    with pytest.raises(InputError, match="not a readable Neurosynth copy"):
        read_neurosynth(neurosynth)
    next(neurosynth.glob("*metadata*")).unlink()
    with pytest.raises(InputError, match=r"no files match \*metadata"):
        read_neurosynth(neurosynth)
