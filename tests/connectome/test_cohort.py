import json

import numpy as np
import pandas as pd
import pytest

from metaclean.core.errors import InputError
from metaclean.io.connectome.cohort import read_cohort
from metaclean.io.connectome.series_file import read_series
from tests.connectome.cohorts import write_cohort, write_series


def test_a_table_gives_its_runs_and_other_columns(tmp_path, cohort):
    read = read_cohort(write_cohort(tmp_path, cohort, Age=range(12)))
    assert (read.participant_ids, read.runs, read.regions) == (
        cohort.participant_ids,
        cohort.runs,
        cohort.regions,
    )
    np.testing.assert_allclose(read.series, cohort.series)
    assert read.select([5, 2]).numbers("age").tolist() == [5, 2]
    with pytest.raises(InputError, match="choose from: age"):
        read.column("site")


def test_a_table_from_a_spreadsheet_reads_the_same(table, cohort):
    text = table.read_text().replace("\t", ";").replace("2.0", "2,0").replace(";1;", ";1,0;")
    text = text.replace("participant_id", "Participant ID").replace("sub-01;2", "SUB-01;2")
    table.write_text(f"Our study\n\n{text}\n;;;\n", encoding="utf-8-sig", newline="\r\n")
    read = read_cohort(table)
    assert (read.participant_ids, read.runs) == (cohort.participant_ids, cohort.runs)
    assert set(read.trs) == {2}


@pytest.mark.parametrize("columns", [None, [2001, 2002, 2101], ["a b", "c", "d"]])
@pytest.mark.parametrize("options", [{"index": False}, {}, {"header": False, "index": False}])
@pytest.mark.parametrize("separator", ["\t", ","])
def test_series_as_pandas_saves_them(tmp_path, cohort, columns, options, separator):
    series = cohort.series[0][:, :3]
    pd.DataFrame(series, columns=columns).to_csv(tmp_path / "run", sep=separator, **options)
    np.testing.assert_allclose(read_series(tmp_path / "run")[0], series)


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize(
    ("above", "names", "has_clock"),
    [
        ("#1 V1|#2 V2|#3 MT", ["#1 V1", "#2 V2", "#3 MT"], False),
        ("#1 V1|V2|MT\n%|%|%", ["#1 V1", "V2", "MT"], False),
        ("V1|V2|MT\na.u.|a.u.|a.u.", ["V1", "V2", "MT"], False),
        ("Our study\nTime (s)|V1|V2|MT\ns|%|%|%", ["V1", "V2", "MT"], True),
        ("# made by hand\n# V1|V2|MT", ["V1", "V2", "MT"], False),
        ("# three visual regions", None, True),
        ("#2001|#2002|#2101", None, False),
        ("z|z|z", None, False),
    ],
)
def test_names_are_told_from_comments_units_and_time(
    tmp_path, cohort, separator, above, names, has_clock
):
    series, header = cohort.series[0][:, :3], above.replace("|", separator)
    values = np.column_stack([0.72 * np.arange(120), series]) if has_clock else series
    np.savetxt(tmp_path / "run.txt", values, delimiter=separator, header=header, comments="")
    found, found_names = read_series(tmp_path / "run.txt")
    np.testing.assert_allclose(found, series)
    assert found_names == names


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("notes", [{}, {"note": ["moved"] + [""] * 119}, {"task": "rest"}])
def test_an_empty_last_region_stays_and_notes_go(tmp_path, cohort, separator, notes):
    frame = pd.DataFrame(cohort.series[0][:, :4], columns=list("abcd")).assign(d=np.nan)
    frame.assign(**notes).to_csv(tmp_path / "run", sep=separator, index=False)
    series, names = read_series(tmp_path / "run")
    np.testing.assert_allclose(series, frame.fillna(0))
    assert names == list("abcd")


def test_whole_numbers_without_a_header_keep_their_first_row(tmp_path):
    series = np.array([[-3, 5, 9], [4, 1, 0], [2, 2, 7], [0, 8, 1]])
    np.savetxt(tmp_path / "run.tsv", series, fmt="%d", delimiter="\t")
    np.testing.assert_array_equal(read_series(tmp_path / "run.tsv")[0], series)


def test_regions_are_matched_by_name(table, cohort):
    write_series(table.with_name("sub-02_1.tsv"), cohort.series[2][:, ::-1], cohort.regions[::-1])
    np.testing.assert_allclose(read_cohort(table).series[2], cohort.series[2])


@pytest.mark.parametrize(
    ("change", "names", "message"),
    [
        (lambda series: series[:, :9], (), "9 regions, but .*sub-01_1.tsv has 10"),
        (lambda series: series, "abcdefghij", "named unlike"),
        (lambda series: series * 0, (), "every region is flat"),
        (lambda series: series[:2], (), "2 time points"),
        (
            lambda series: np.where(series == series[4, 1], np.nan, series),
            (),
            "region 2 has no value at time point 5",
        ),
    ],
)
def test_a_bad_run_is_named(table, cohort, change, names, message):
    write_series(table.with_name("sub-02_1.tsv"), change(cohort.series[2]), names)
    with pytest.raises(InputError, match=f"sub-02_1.tsv: .*{message}"):
        read_cohort(table)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sub-01\t2", "sub-01\t1", "lines 2 and 3 name the same participant and run"),
        ("sub-01_2.tsv", "sub-01_1.tsv", "lines 2 and 3 name the same file"),
        ("sub-01_2.tsv", "gone.tsv", "line 3 names .*gone.tsv"),
        ("2.0", "2000", "in seconds"),
        ("sub-03\t", "\t", "line 6 has no participant_id"),
        ("\ttr", "\tage", "no header row"),
    ],
)
def test_a_bad_table_is_explained(table, old, new, message):
    table.write_text(table.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_cohort(table)


def test_a_bids_folder_gives_one_atlas(tmp_path, cohort):
    for row, person in enumerate(cohort.participant_ids):
        session = f"ses-{cohort.runs[row]}"
        folder = tmp_path / person / session / "func"
        folder.mkdir(parents=True)
        for atlas in ("A", "B"):
            path = (
                folder
                / f"{person}_{session}_task-rest_space-T1w_atlas-{atlas}_stat-mean_timeseries.tsv"
            )
            write_series(path, cohort.series[row] + (atlas == "B"), cohort.regions)
            record = {"RepetitionTime": 0.8, "MeanFramewiseDisplacement": row}
            path.with_suffix(".json").write_text(json.dumps(record))
    (tmp_path / "participants.tsv").write_text("participant_id\tsite\nsub-02\tX\n")
    with pytest.raises(InputError, match=r"several parcellations.*space-T1w_atlas-B"):
        read_cohort(tmp_path)
    read = read_cohort(tmp_path, "A")
    np.testing.assert_allclose(read.series, cohort.series)
    assert read.runs[:2] == ("ses-1", "ses-2")
    assert read.column("site")[1:4] == ("n/a", "X", "X")
    assert (read.trs[0], read.numbers("mean_fd")[7]) == (0.8, 7)
