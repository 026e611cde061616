"""Labels, motion, confounds and tables give one result, however they were saved."""

import numpy as np
import pytest
from fsl.data import fixlabels
from hypothesis import given
from hypothesis import strategies as st

from metaclean import InputError
from metaclean.core.structures import Labels, mixing_checksum
from metaclean.io.confounds import MOTION_COLUMNS, count_non_steady, read_confounds
from metaclean.io.labels import format_labels, read_labels
from metaclean.io.motion import read_motion
from metaclean.io.tables import read_json, read_matrix, read_table, write_table
from tests.core.samples import write

MIXING = np.arange(40.0).reshape(10, 4)
MOTION = (np.random.default_rng(0).normal(size=(8, 6)) * [0.01, 0.01, 0.01, 1, 1, 1]).round(5)
SAVED = {
    "plain": lambda text: text,
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n"),
    "title": lambda text: "Pilot study\n" + text,
    "capitals": str.upper,
    "commas": lambda text: text.replace("\t", ","),
    "semicolons": lambda text: text.replace("\t", ";").replace(".", ","),
    "empty column": lambda text: text.replace("\n", "\t\n"),
    "quoted": lambda text: "".join(
        '"' + line.replace("\t", '","') + '"\n' for line in text.splitlines()
    ),
}
saved_ways = pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)


def as_text(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("text") / "file.txt"


@saved_ways
@pytest.mark.parametrize(
    "text",
    [
        "[2, 4]\n",
        "2\t4\n",
        "2\n4\n",
        "x\n1, Signal, False\n2, Movement, True\n3, Unknown, False\n4, MRI, Vein, True\n[2, 4]",
        "component\tlabel\tp_signal\n1\tsignal\t0.9\n2\tnoise\t0.1\n4\tnoise\t0\n3\tsignal\t1\n",
        "IC\tMotion/noise\tEdge-fraction\n1\tFalse\t0.2\n2\tTrue\t0.9\n3\tFalse\t0.1\n4\tTrue\t0.8\n",
    ],
    ids=["FIX list", "AROMA", "column", "FSLeyes", "table", "AROMA overview"],
)
def test_labels(text, saved, scratch):
    assert read_labels(write(scratch, saved(text)), MIXING).noise_numbers == [2, 4]


@pytest.mark.parametrize(
    ("text", "noise"), [("", []), ("[]", []), ("3", [3]), ("[3]", [3]), ("[1,2,3,4]", [1, 2, 3, 4])]
)
def test_lists_of_no_one_and_every_component(text, noise, scratch):
    assert read_labels(write(scratch, text), MIXING).noise_numbers == noise


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[1, 5]", "component 5 is out of range"),
        ("0,1", "component 0 is out of range"),
        ("[1-3]", "not a component number"),
        ("[1, 2.5]", "not a component number"),
        ("[1, 2", "cut short"),
        ("#REF!,2,4", "'#REF!,2,4' is not a list"),
        ("some notes", "holds no labels"),
        ("1, Signal, False\n2, Noise, True", "labels 2 components"),
        ("1, Signal\n1, Noise\n3, Signal\n4, Signal", "labelled twice"),
        ("1, Sginal, False\n2, Noise\n3, Signal\n4, Signal", "component 1 .* is unclear"),
        ("1, Signal\n2, Noise\n3, Signal\n4, Signal\n[2, 3]", "disagree about component 3"),
        ("component,label\n1,signal\n2,nose\n3,noise\n4,noise", "has the label 'nose'"),
    ],
)
def test_doubtful_labels_are_refused(text, cause, scratch):
    with pytest.raises(InputError, match=cause):
        read_labels(write(scratch, text), MIXING)


def test_a_list_that_may_count_from_zero_is_not_guessed(tmp_path):
    path = write(tmp_path / "AROMAnoiseICs.csv", "1,2")
    with pytest.raises(InputError, match="--count-from"):
        read_labels(path, MIXING)
    assert read_labels(path, MIXING, count_from=0).noise_numbers == [2, 3]
    assert read_labels(write(path, "0,2"), MIXING).noise_numbers == [1, 3]
    assert read_labels(write(path, "1,4"), MIXING).noise_numbers == [1, 4]


@given(st.lists(st.floats(0, 1), min_size=1, max_size=120), st.booleans())
def test_our_label_files_round_trip_through_fslpy(scratch, p_signal, tied):
    labels, mixing = Labels.from_probabilities(np.array(p_signal), 20), np.ones((3, len(p_signal)))
    write(scratch, format_labels(labels, ".", mixing_checksum(mixing) if tied else None))
    _, names, noise = fixlabels.loadLabelFile(str(scratch), returnIndices=True)
    assert noise == read_labels(scratch, mixing).noise_numbers == labels.noise_numbers
    fixlabels.saveLabelFile(names, str(scratch))
    again = read_labels(scratch, mixing)
    assert again.noise_numbers == labels.noise_numbers
    np.testing.assert_array_equal(again.unknown, labels.unknown)


@saved_ways
@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("mcf.par", MOTION),
        ("rp_bold.txt", MOTION[:, [3, 4, 5, 0, 1, 2]]),
        ("renamed.txt", MOTION[:, [3, 4, 5, 0, 1, 2]]),
        ("dfile.1D", np.hstack([np.degrees(MOTION[:, [2, 0, 1]]), MOTION[:, [5, 3, 4]]])),
        ("Movement_Regressors.txt", np.hstack([MOTION[:, 3:], np.degrees(MOTION[:, :3]), MOTION])),
        ("confounds.tsv", [["csf", *MOTION_COLUMNS], *(["n/a", *row] for row in MOTION)]),
    ],
    ids=["FSL", "SPM", "SPM renamed", "AFNI", "HCP", "fMRIPrep"],
)
def test_motion(name, rows, saved, tmp_path):
    np.testing.assert_allclose(read_motion(write(tmp_path / name, saved(as_text(rows))), 8), MOTION)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (MOTION[1:], "7 rows, but the run has 8"),
        (MOTION[:, :5], "has 5 columns"),
        ([*MOTION[:7], MOTION[7, :4]], "line 8 has 4 values"),
        ([*MOTION[:7], ["n/a", *MOTION[7, 1:]]], "volume 8 has a missing value"),
        ([["O.1", *MOTION[0, 1:]], *MOTION], "'O.1' where a number belongs"),
        ([MOTION_COLUMNS, *MOTION[:7], ["n/a", *MOTION[7, 1:]]], "rot_x has no value on line 9"),
        ([MOTION_COLUMNS, ["inf", *MOTION[0, 1:]], *MOTION[1:]], "rot_x has no value on line 2"),
        ([], "empty"),
    ],
)
def test_damaged_motion_is_refused(rows, cause, scratch):
    with pytest.raises(InputError, match=cause):
        read_motion(write(scratch, as_text(rows)), 8)


@saved_ways
def test_confounds_may_lack_only_their_first_row(saved, scratch):
    header = [*MOTION_COLUMNS, "non_steady_state_outlier00", "non_steady_state_outlier01"]
    rows = [[*row, int(i == 0), int(i == 1)] for i, row in enumerate(MOTION)]
    rows[0][0] = "n/a"
    write(scratch, saved(as_text([header, *rows])))
    assert count_non_steady(read_confounds(scratch, 8)) == 2
    assert read_motion(scratch, 8)[:2, 0].tolist() == [0, MOTION[1, 0]]


@saved_ways
def test_participants(saved, scratch):
    write(scratch, saved("participant_id\tage\n007\t31.5\n010\tn/a\n"))
    table = read_table(scratch, ["participant_id"])
    assert table.text("participant_id") == ["007", "010"]
    np.testing.assert_array_equal(table.numbers("age"), [31.5, np.nan])


@given(
    st.integers(1, 6).flatmap(
        lambda width: st.lists(
            st.lists(st.floats(-1e9, 1e9), min_size=width, max_size=width), min_size=1, max_size=6
        )
    ),
    st.sampled_from(["\t", ",", ", ", ";", " ", "   "]),
)
def test_any_matrix_round_trips(scratch, rows, separator):
    values, header = read_matrix(write(scratch, as_text(rows).replace("\t", separator)))
    assert (values.tolist(), header) == (rows, None)


@pytest.mark.parametrize("names", [",a,b", '"","V1","V2"'])
def test_row_numbers_from_pandas_or_r_are_not_a_column(names, scratch):
    values, _ = read_matrix(write(scratch, f"{names}\n0,0.5,2\n1,1.5,3\n2,0.5,4\n"))
    assert values.tolist() == [[0.5, 2], [1.5, 3], [0.5, 4]]


@given(st.text('0123456789[],;.-e#" \t\n') | st.text(st.characters(codec="utf-8")))
def test_any_text_is_read_or_refused_but_never_crashes(scratch, text):
    readers = (read_matrix, read_json, read_confounds, lambda path: read_motion(path, 2))
    for reader in (*readers, lambda path: read_labels(path, MIXING)):
        try:
            reader(write(scratch, text))
        except InputError as error:
            assert error.subject == str(scratch)


def test_a_columns_name_in_free_text_is_not_the_header(scratch):
    text = "Every run of the pilot\nrun\tnote\na\tthis run, run, is very short\n"
    assert read_table(write(scratch, text), ["run"]).text("run") == ["a"]


def test_other_encodings_are_refused_by_name(scratch):
    scratch.write_text("[1, 2]", encoding="utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_labels(scratch, MIXING)


def test_text_stays_text_in_a_spreadsheet(scratch):
    write_table(scratch, ["name", "value"], [["=1+1", -2.5], ["a\tb", np.nan]])
    assert scratch.read_text() == 'name\tvalue\n\'=1+1\t-2.5\n"a\tb"\tn/a\n'
