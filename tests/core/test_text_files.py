"""Labels, motion, confounds and tables give one result, however they were saved."""

import tracemalloc

import numpy as np
import pytest
from fsl.data import fixlabels
from hypothesis import given
from hypothesis import strategies as st

from metaclean import InputError
from metaclean.core.structures import Labels, mixing_checksum
from metaclean.io.confounds import (
    MOTION_COLUMNS,
    confound_columns,
    count_non_steady,
    read_confounds,
)
from metaclean.io.labels import format_labels, read_labels
from metaclean.io.melodic import read_mixing
from metaclean.io.motion import open_motion, read_motion
from metaclean.io.tables import read_json, read_matrix, read_table, read_text, write_table
from tests.core.samples import write

MIXING = np.arange(40.0).reshape(10, 4)
MOTION = (np.random.default_rng(0).normal(size=(8, 6)) * [0.01, 0.01, 0.01, 1, 1, 1]).round(5)
AFNI = np.hstack([np.degrees(MOTION[:, [2, 0, 1]]), MOTION[:, [5, 3, 4]]])
HCP = np.hstack([MOTION[:, 3:], np.degrees(MOTION[:, :3])])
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
        "Component\tkappa\tclassification\nICA_00\t9.5\taccepted\nICA_01\t2.5\trejected\n"
        "ICA_03\t2.5\trejected\nICA_02\t7.5\tignored\n",
        "HFC\tclassification\n0.1\taccepted\n0.9\trejected\n0.2\taccepted\n0.8\trejected\n",
        "IC\tHFC\tclassification\n0\t0.1\taccepted\n1\t0.9\trejected\n2\t0\taccepted\n3\t1\trejected\n",
        "1: Signal\n2: Noise\n3: Signal\n4: Noise\n",
        "x.ica\n2, Movement, True\n4, Unclassified Noise, True\n[2, 4]\n",
        "label\tcomponent\nnoise\t4\nsignal\t1\nnoise\t2\n",
    ],
    ids=[
        *("FIX list", "AROMA", "column", "FSLeyes", "table", "AROMA overview", "tedana"),
        *("fMRIPost-AROMA", "ME-ICA/aroma", "HCP", "some rows", "some table rows"),
    ],
)
def test_labels(text, saved, scratch):
    assert read_labels(write(scratch, saved(text)), MIXING).noise_numbers == [2, 4]


@pytest.mark.parametrize(
    ("text", "noise"),
    [
        ("", []),
        ("[]", []),
        ("3", [3]),
        ("2.00e+00\n", [2]),
        ("[3]", [3]),
        ("[1,2,3,4]", [1, 2, 3, 4]),
    ],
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
        ("classification\naccepted\nrejected", "2 unnumbered rows"),
        ("Component,classification\nPCA_00,rejected", "not the number of an ICA component"),
        ("Component,classification\nICA_01,rejected", "count_from"),
        ("component,label\n0,noise", "component 0 is out of range"),
        ("component,label", "labels 0 components"),
        ("Signal components\n[1, 2]", "components to keep"),
        ("1, Signal\n1, Noise\n3, Signal\n4, Signal", "labelled twice"),
        ("1, Sginal, False\n2, Noise\n3, Signal\n4, Signal", "component 1 .* is unclear"),
        ("1, Signal\n2, Noise\n3, Signal\n4, Signal\n[2, 3]", "disagree about component 3"),
        ("component,label\n1,signal\n2,nose\n3,noise\n4,noise", "has the label 'nose'"),
    ],
)
def test_doubtful_labels_are_refused(text, cause, scratch):
    with pytest.raises(InputError, match=cause):
        read_labels(write(scratch, text), MIXING)


def test_components_that_are_not_listed_are_unknown(scratch):
    labels = read_labels(write(scratch, "3, Movement, True\n1, Signal, False"), MIXING)
    assert (labels.noise_numbers, labels.unknown.tolist()) == ([3], [False, True, False, True])
    write(scratch, "Component,classification\nICA_01,rejected")
    assert read_labels(scratch, MIXING, count_from=0).noise_numbers == [2]


@pytest.mark.parametrize(
    "name", ["Signal.txt", "HandSignal.txt", "ReclassifyAsNoise.txt", "good_ics.csv", "keep.txt"]
)
def test_a_list_of_signal_is_never_removed(name, tmp_path):
    assert read_labels(write(tmp_path / "HandNoise.txt", "2 4 "), MIXING).noise_numbers == [2, 4]
    with pytest.raises(InputError, match=r"Noise\.txt"):
        read_labels(write(tmp_path / name, "1 3 "), MIXING)


def test_a_list_that_may_count_from_zero_is_not_guessed(tmp_path):
    path = write(tmp_path / "AROMAnoiseICs.csv", "1,2")
    with pytest.raises(InputError, match="count_from"):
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
        ("dfile.1D", [["# roll pitch yaw dS dL dP"], *AFNI]),
        ("Movement_Regressors.txt", np.hstack([MOTION[:, 3:], np.degrees(MOTION[:, :3]), MOTION])),
        ("confounds.tsv", [["csf", *MOTION_COLUMNS], *(["n/a", *row] for row in MOTION)]),
        ("dfile.txt", np.column_stack([range(8), AFNI, np.ones((8, 2))])),
        ("twelve.txt", np.hstack([MOTION, MOTION / 2])),
        ("twelve.txt", np.hstack([HCP, HCP / 2])),
        ("headed.txt", [["x", "y", "z", "pitch", "roll", "yaw"], *HCP]),
        ("units.par", [["rz_deg", "ry_deg", "rx_deg", "tz", "ty", "tx"], *HCP[:, ::-1]]),
        ("headed.par", [["tx", "ty", "tz", "rx", "ry", "rz"], *MOTION[:, [3, 4, 5, 0, 1, 2]]]),
    ],
    ids=[
        *("FSL", "SPM", "SPM renamed", "AFNI", "HCP", "fMRIPrep", "AFNI's nine"),
        *("derivatives", "HCP renamed", "named, degrees", "stated units", "named, radians"),
    ],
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
        ([np.eye(4)[:3].ravel() + np.tile(row, 2) / 100 for row in MOTION], "affine matrices"),
    ],
)
def test_damaged_motion_is_refused(rows, cause, scratch):
    with pytest.raises(InputError, match=cause):
        read_motion(write(scratch, as_text(rows)), 8)


@pytest.mark.parametrize(
    ("name", "rows"),
    [("volreg.txt", AFNI), ("mcf.par", AFNI), ("rp_bold.txt", HCP), ("mcflirt.1D", MOTION)],
)
def test_motion_in_doubtful_units_gives_regressors_but_no_displacement(name, rows, tmp_path):
    path = write(tmp_path / name, as_text(rows))
    with pytest.raises(InputError, match=r"its rotations .* (degrees|radians)"):
        read_motion(path, 8)
    assert {*open_motion(path, 8).columns[0]} == {*rows[0]}


def test_the_par_file_that_hcp_makes_is_in_degrees(tmp_path):
    write(tmp_path / "Movement_Regressors.txt", as_text(HCP))
    path = tmp_path / "rest_hp2000.ica" / "mc" / "prefiltered_func_data_mcf.par"
    path.parent.mkdir(parents=True)
    for rows in (HCP[:, [3, 4, 5, 0, 1, 2]], MOTION):
        np.testing.assert_allclose(read_motion(write(path, as_text(rows)), 8), MOTION)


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
    readers = (
        read_matrix,
        read_mixing,
        read_json,
        read_confounds,
        lambda path: read_motion(path, 2),
    )
    for reader in (*readers, lambda path: read_labels(path, MIXING)):
        try:
            reader(write(scratch, text))
        except InputError as error:
            assert error.subject == str(scratch)


def test_a_columns_name_in_free_text_is_not_the_header(scratch):
    text = "Every run of the pilot\nrun\tnote\na\tthis run, run, is very short\n"
    assert read_table(write(scratch, text), ["run"]).text("run") == ["a"]


@given(
    st.text("0123456789.\t\n-") | st.text("abc déñøµ°\N{EN DASH}\n"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_text_is_the_same_in_every_encoding(scratch, text, encoding):
    scratch.write_bytes(f"Précunéus {text}".encode(encoding))
    assert read_text(scratch) == f"Précunéus {text}"


def test_a_signal_without_its_first_value_gets_no_spike(scratch):
    table = read_confounds(write(scratch, "csf\tdvars\nn/a\tn/a\n900\t1\n901\t2\n"))
    assert confound_columns(table, ["csf", "dvars"])[0].tolist() == [900, 0]


def test_mixing_columns_are_taken_by_their_names(scratch):
    write(scratch, "time,ICA_10,ICA_09,note\n0,1.5,2.5,a\n2,3.5,4.5,b\n")
    assert read_mixing(scratch).tolist() == [[2.5, 1.5], [4.5, 3.5]]
    with pytest.raises(InputError, match="number the rows"):
        read_mixing(write(scratch, as_text(np.column_stack([range(8), MOTION]))))


def test_a_binary_file_is_refused(scratch):
    scratch.write_bytes(MOTION.astype("f4").tobytes() + bytes(4))
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_matrix(scratch)


@pytest.mark.parametrize(
    ("text", "values", "header"),
    [
        ("0,5\n-0,25\n1,75\n", [[0.5], [-0.25], [1.75]], None),
        ("12,5\n13\n11,25\n", [[12.5], [13], [11.25]], None),
        ("12,5\n13,05\n", [[12.5], [13.05]], None),
        ("pulse\n12,5\n13,5\n", [[12.5], [13.5]], ["pulse"]),
        ("a,b\n12,5\n13,5\n", [[12, 5], [13, 5]], ["a", "b"]),
        ("0,0\n0,1\n1,0\n", [[0, 0], [0, 1], [1, 0]], None),
        ("0.5,\n1.5,\n", [[0.5], [1.5]], None),
        ("0,5 1,5\n2,5 3,5\n", [[0.5, 1.5], [2.5, 3.5]], None),
        ("1\t2\t3\n.1\t.2\t.3\n.4\t.5\t.6\n", [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]], list("123")),
        (",0,1,2\n0,.1,.2,.3\n1,.4,.5,.6\n", [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]], list("012")),
        ("1 2 3\n4 5 6\n", [[1, 2, 3], [4, 5, 6]], None),
        ("#1 V1\tV2\n1.5\t2\n", [[1.5, 2]], ["#1 V1", "V2"]),
        ("# made today\n#0.5 1 2\n1.5 2 7\n", [[1.5, 2, 7]], None),
        ("x\ty\nmm\tmm\n1.5\t2\n", [[1.5, 2]], ["x", "y"]),
        ("a,b,c\n1.5,2,\n3,4,5\n", [[1.5, 2, np.nan], [3, 4, 5]], list("abc")),
        ("/NumWaves\t1\n/NumPoints\t2\n\n/Matrix\n1.5\t\n2\t\n", [[1.5], [2]], ["/Matrix"]),
    ],
)
def test_matrices_as_people_save_them(text, values, header, scratch):
    found, names = read_matrix(write(scratch, text))
    np.testing.assert_array_equal(found, values)
    assert names == header


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("12,5\n13,5\n", "two numbers, or one with a decimal comma"),
        ("987\t1\n1,234\t2\n", "line 2 has '1,234', which may be in thousands"),
        ("98,7;1\n1.234;2\n", "line 2 has '1.234', which may be in thousands"),
    ],
)
def test_doubtful_numbers_are_not_guessed(text, cause, scratch):
    with pytest.raises(InputError, match=cause):
        read_matrix(write(scratch, text))


@pytest.mark.parametrize(
    ("read", "piece", "cause"),
    [
        (lambda path: read_motion(path, 8), "0 0 0 0 0 0\n", "over the limit"),
        (lambda path: read_motion(path, 8), "0 0 0 0 0 0 ", "over the limit"),
        (lambda path: read_labels(path, MIXING), "1, 2, 3, 4, ", "over the limit"),
        (read_confounds, "csf\trot_x\t1\n", "over the limit"),
        (read_json, '{"a":[', "nested too deeply"),
    ],
)
def test_huge_files_are_refused_before_they_fill_the_memory(read, piece, cause, scratch):
    write(scratch, piece * 500_000)
    tracemalloc.start()
    with pytest.raises(InputError, match=cause):
        read(scratch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * scratch.stat().st_size


def test_text_stays_text_in_a_spreadsheet(scratch):
    write_table(scratch, ["name", "value"], [["=1+1", -2.5], ["a\tb", np.nan]])
    assert scratch.read_text() == 'name\tvalue\n\'=1+1\t-2.5\n"a\tb"\tn/a\n'
