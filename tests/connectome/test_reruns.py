"""No result is taken for another's, and none outlives what it was made from."""

import json

import numpy as np
import pandas as pd
import pytest

from metaclean import compare_cleaning, dynamic_fingerprint, extract_connectome, fingerprint
from metaclean.core.errors import InputError
from metaclean.core.structures import mixing_checksum
from metaclean.io.connectome import run_files
from metaclean.io.melodic import read_mixing
from metaclean.io.names import sidecar_path
from nipype_interfaces.connectome import Connectome, Fingerprint, FnirsConnectome
from tests.connectome.cohorts import write_cohort, write_series
from tests.connectome.test_nodes import run_node

NAME = "filtered_func_data_clean.nii.gz"


@pytest.fixture
def people(tmp_path, make_bold):
    for person in "ab":
        (tmp_path / "study" / person).mkdir(parents=True)
    return [make_bold(f"study/{person}/{NAME}", seed=seed) for seed, person in enumerate("ab")]


def names_in(folder):
    return {path.name for path in folder.iterdir()}


@pytest.mark.parametrize("is_old", [False, True])
def test_a_moved_study_knows_its_own_run_from_another_of_that_name(tmp_path, people, atlas, is_old):
    files = extract_connectome(people[0], tmp_path / "study" / "out", atlas=atlas)
    matrix, sidecar = files.matrix_file.read_text(), json.loads(files.record_file.read_text())
    assert (sidecar["Sources"], sidecar["Atlas"]) == ([f"../a/{NAME}"], "../../blocks.nii.gz")
    if is_old:
        del sidecar["Source"]
        files.record_file.write_text(json.dumps(sidecar | {"Sources": [str(people[0])]}))
    moved = (tmp_path / "study").rename(tmp_path / "moved")
    with pytest.raises(InputError, match="would be replaced"):
        extract_connectome(moved / "b" / NAME, moved / "out", atlas=atlas)
    (tmp_path / NAME).symlink_to(moved / "a" / NAME)
    again = extract_connectome(tmp_path / NAME, moved / "out", atlas=atlas)
    assert again.matrix_file.read_text() == matrix


def test_the_slower_of_two_jobs_is_refused(tmp_path, people, atlas, monkeypatch):
    write_run = run_files.write_run

    def overtaken(*arguments):
        monkeypatch.setattr(run_files, "write_run", write_run)
        extract_connectome(people[1], tmp_path / "out", atlas=atlas)
        write_run(*arguments)

    monkeypatch.setattr(run_files, "write_run", overtaken)
    with pytest.raises(InputError, match=f"made from ../study/b/{NAME}"):
        extract_connectome(people[0], tmp_path / "out", atlas=atlas)


def test_another_persons_components_in_the_output_folder_are_refused(tmp_path, people):
    ica = tmp_path / "out" / "filtered_func_data_clean.ica"
    ica.mkdir(parents=True)
    np.savetxt(ica / "melodic_mix", np.random.default_rng(0).normal(size=(80, 4)))
    (ica / "metaclean_labels.txt").write_text("[1]\n")
    (ica / "metaclean_ica.json").write_text(
        json.dumps({"format_version": 1, "source": str(people[0])})
    )
    with pytest.raises(InputError, match="not made from"):
        extract_connectome(people[1], ica.parent)
    assert len(pd.read_table(extract_connectome(people[0], ica.parent).matrix_file)) == 3


def test_another_kind_leaves_no_earlier_matrix(tmp_path, people, atlas):
    first = extract_connectome(people[0], tmp_path, atlas=atlas)
    before = names_in(tmp_path)
    second = extract_connectome(people[0], tmp_path, atlas=atlas, kind="partial", figure=False)
    gone = {first.matrix_file.name, first.figure_file.name, first.report_file.name}
    assert names_in(tmp_path) == before - gone | {second.matrix_file.name}


def test_a_new_summary_takes_away_only_its_own_commands_files(tmp_path, table, cohort):
    out, fresh = tmp_path / "out", tmp_path / "fresh"
    fingerprint(table, out, draws=2)
    (out / "notes.tsv").write_text("mine")
    assert names_in(out) > {"draws.tsv"}
    fingerprint(table, out)
    fingerprint(table, fresh)
    assert names_in(out) == names_in(fresh) | {"notes.tsv"}
    dynamic_fingerprint(table, out, windows=[60])
    assert names_in(out) > names_in(fresh)

    (tmp_path / "xyz.tsv").write_text(
        "name\tx\ty\tz\n" + "".join(f"{n}\t{i * i}\t0\t0\n" for i, n in enumerate(cohort.regions))
    )
    compare_cleaning(table, table, out, regions=tmp_path / "xyz.tsv")
    assert names_in(out) > {"comparison_by_edge.tsv"}
    compare_cleaning(table, table, out)
    assert "comparison_by_edge.tsv" not in names_in(out)

    (out / "summary.json").write_text("{}")
    with pytest.raises(InputError, match="metaclean did not write it"):
        fingerprint(table, out)


@pytest.fixture
def cleaned(tmp_path, make_bold):
    """A run whose record has its components' time courses with a confound regressed out."""
    bold, ica = make_bold("cleaned.nii"), tmp_path / "elsewhere.ica"
    ica.mkdir()
    sources = np.random.default_rng(0).normal(size=(80, 5))
    np.savetxt(ica / "melodic_mix", sources[:, :4] + 3 * sources[:, 4:])
    np.savetxt(tmp_path / "filtered.tsv", sources[:, :4], delimiter="\t")
    record = {
        "format_version": 2,
        "RepetitionTime": 2,
        "NumberOfVolumes": 80,
        "NonSteadyStateVolumes": 2,
        "CensoredVolumes": [40],
        "components": 4,
        "noise_components": [4],
        "decomposition": mixing_checksum(read_mixing(ica)),
        "filtered_mixing": "filtered.tsv",
        "inputs": {"ica": {"path": ica.name}},
    }
    sidecar_path(bold).write_text(json.dumps(record))
    return bold, ica, np.delete(sources, [0, 1, 40], axis=0)


def test_component_connectomes_follow_the_record_and_corrections(tmp_path, cleaned):
    bold, ica, sources = cleaned

    def matrix(**inputs):
        outputs = run_node(Connectome(in_file=bold, **inputs), tmp_path)
        return pd.read_table(outputs.matrix_file, index_col=0)

    np.testing.assert_allclose(matrix(), np.corrcoef(sources[:, :3].T), atol=1e-6)
    (ica / "metaclean_corrections.txt").write_text("[1, 4]\n")
    assert list(matrix()) == ["IC2", "IC3"]
    record = sidecar_path(bold)
    record.write_text(record.read_text().replace("[40]", "[40, 79]"))
    expected = np.corrcoef(sources[:-1, 1:3].T)
    np.testing.assert_allclose(matrix(), expected, atol=1e-6)
    record = record.rename(tmp_path / "passed_on.json")
    np.testing.assert_allclose(matrix(record_file=record), expected, atol=1e-6)
    frame = pd.DataFrame({"component": [1, 2, 3, 4], "label": ["signal", "noise"] * 2})
    for labels in ([2, 4], frame):
        files = extract_connectome(bold, tmp_path, record=record, labels=labels)
        assert list(pd.read_table(files.timeseries_file)) == ["IC1", "IC3"]


def test_an_image_in_another_space_shares_the_runs_record(tmp_path, cleaned):
    bold, ica, sources = cleaned
    sidecar_path(bold).rename(tmp_path / "elsewhere_desc-metaclean_bold.json")
    sidecar_path(bold).write_text('{"DenoisingMode": "soft", "CensoredVolumes": [40]}')
    matrix = pd.read_table(extract_connectome(bold, tmp_path, ica=ica).matrix_file, index_col=0)
    np.testing.assert_allclose(matrix, np.corrcoef(sources[:, :3].T), atol=1e-6)


def test_nodes_notice_a_change_in_a_file_that_a_table_lists(tmp_path, cohort, make_bold, atlas):
    table = write_cohort(tmp_path / "cohort", cohort)
    connectome = Connectome(in_file=make_bold(), atlas=str(atlas), kind="tangent", reference=table)
    specs = (connectome.inputs, FnirsConnectome(in_file=table).inputs)
    hashes = [spec.get_hashval()[1] for spec in specs]
    idiff = run_node(Fingerprint(table=str(table)), tmp_path).idiff
    write_series(table.with_name("sub-01_1.tsv"), cohort.series[5], cohort.regions)
    assert not {spec.get_hashval()[1] for spec in specs} & set(hashes)
    assert run_node(Fingerprint(table=str(table)), tmp_path).idiff < idiff
