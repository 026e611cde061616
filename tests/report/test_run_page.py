"""One run's page in a browser: as a file, and served."""

import json
import re
import shlex

import nibabel as nib
import numpy as np
import pytest

import metaclean
from metaclean.classify.labelling import N_DOUBTFUL_EXPLAINED
from metaclean.cli import main
from metaclean.io import names
from metaclean.io.labels import format_labels, read_labels
from metaclean.io.melodic import read_mixing
from tests.report.browsers import (
    bring_up,
    download,
    in_both_browsers,
    label,
    looked_at,
    open_review,
    press,
)
from tests.report.samples import MARKUP, SETTINGS, page_data, saved_marks, write_bold, write_melodic

# How far across the coronal view its warm colours lie, from 0 to 1.
WARM_PIXELS = """(canvas) => {
  const half = Math.floor(canvas.height / 2);
  const { data } = canvas.getContext("2d").getImageData(0, half, canvas.width, half);
  const xs = [];
  for (let i = 0; i < data.length; i += 4) if (data[i] - data[i + 2] > 100) xs.push(i / 4);
  return xs.reduce((sum, x) => sum + (x % canvas.width), 0) / xs.length / canvas.width;
}"""
N_EDGES = """(canvas) => {
  const { data } = canvas.getContext("2d").getImageData(0, canvas.height / 2, canvas.width, 1);
  return data.filter((value, i) => i % 4 === 0 && value !== data[i - 4]).length;
}"""


def test_keys_relabel_and_undo_and_the_download_is_read_everywhere(page, files, tmp_path):
    data, mixing = page_data(files.report_file), read_mixing(files.ica_dir)
    page.goto(files.report_file.as_uri())
    page.wait_for_selector("[data-shown]")
    press(page, "n")  # while they are out of view, a key only brings the components up
    assert page.is_disabled("#undo")
    order = [int(text[3:]) for text in page.locator("#list b").all_inner_texts()]
    gaps = [abs(data["components"][number - 1]["p"] - 0.5) for number in order]
    assert gaps == sorted(gaps)

    press(page, "n", "s", "u", "Enter", "s", "k", "n", "z", "z", "y")
    agreed = data["components"][order[3] - 1]["predicted"]
    expected = dict(zip(order, ["noise", "signal", "unknown", agreed, "signal"], strict=False))
    saved, _ = download(page, tmp_path)
    labels = read_labels(saved, mixing)
    assert labels.marks == [expected.get(number) for number in range(1, 7)]
    assert saved.read_text() == format_labels(labels, ".", data["checksum"])
    fixlabels = pytest.importorskip("fsl.data.fixlabels")
    assert fixlabels.loadLabelFile(str(saved), returnIndices=True)[2] == labels.noise_numbers


@in_both_browsers
def test_a_reload_loses_nothing_and_each_download_has_its_own_command(page, files, monkeypatch):
    monkeypatch.chdir(files.folder)
    open_review(page, metaclean.write_report(files.ica_dir).as_uri())
    label(page, 1, "n")
    first, _ = download(page, files.folder)
    open_review(page, page.url)
    label(page, 2, "u")
    assert page.inner_text("#status") == "1 unsaved"
    second, command = download(page, files.folder)
    assert first != second and second.name.startswith("sub-01_task-rest_labels")

    label(page, 2, "s")  # after the download, and so not in it
    assert main(shlex.split(command)[1:]) == 0
    assert saved_marks(files.ica_dir) == {1: "noise", 2: "unknown"}
    open_review(page, page.url)
    assert looked_at(page) == {1: "noise", 2: "signal"}


def test_a_label_file_is_loaded_unless_it_is_another_run_s(page, files, tmp_path):
    open_review(page, files.report_file.as_uri())
    rows = "".join(f"{number}, Signal, False\r\n" for number in range(2, 7))
    wrong = {
        "another decomposition": f"1, Signal, decomposition-{'0' * 16}, False\n{rows}",
        "components 1 to 6": "[7]",
        "is unclear": f"1, Sginal, False\n{rows}",
        "disagree": f"1, Signal, False\n{rows}[1]",
    }
    for cause, text in wrong.items():
        page.set_input_files("#file", {"name": "x", "mimeType": "", "buffer": text.encode()})
        page.wait_for_selector(f"#error:has-text('{cause}')")
        page.click("#error-dialog button")
    assert looked_at(page) == {}
    (tmp_path / "mine.txt").write_bytes(f"\ufeffx.ica\r\n1, Movement, True\r\n{rows}[1]".encode())
    page.set_input_files("#file", tmp_path / "mine.txt")
    page.wait_for_selector("#ic-1.checked")
    assert looked_at(page) == {1: "noise"} | dict.fromkeys(range(2, 7), "signal")
    page.click("#undo")
    assert looked_at(page) == {}


@in_both_browsers
def test_keys_move_on_after_a_control_and_stop_at_the_end(page, files):
    open_review(page, files.report_file.as_uri())
    page.focus("#order")
    page.select_option("#order", "number")
    press(page, "ArrowRight")
    page.click("#z")
    level = page.input_value("#z")
    press(page, "ArrowRight")
    page.wait_for_selector("[data-shown='3']")
    assert (page.input_value("#order"), page.input_value("#z")) == ("number", level)

    page.select_option("#filter", "corrected")
    press(page, "s")
    assert page.inner_text("#cover-title") == "No such components" and looked_at(page) == {}
    page.select_option("#filter", "all")
    label(page, 6, "n")
    press(page, "s")
    assert looked_at(page) == {6: "noise"}
    press(page, "ArrowLeft")
    page.wait_for_selector("[data-shown='6']")


def test_the_viewer_reaches_every_slice_zooms_and_shows_plain_voxels(page, files):
    shape = page_data(files.report_file)["anatomy"]["mean"]["shape"]
    open_review(page, files.report_file.as_uri())

    def slices():
        return list(map(int, page.get_attribute("#montage", "data-slices").split()))

    for count in shape[::-1]:  # axial, coronal, sagittal
        page.fill("#slice", "1")
        for wanted in range(1, count + 1):
            assert wanted in slices()
            press(page, ".")
        assert page.inner_text("#slice-value") == f"{count}/{count}"
        press(page, "p")
    page.fill("#slice", str(shape[2] // 2))
    press(page, "+", "+")
    assert len(slices()) <= 3 and shape[2] // 2 in slices()
    plain = page.locator("#montage").evaluate(N_EDGES)
    page.click("#smooth")
    assert plain < 4 * shape[0] and page.locator("#montage").evaluate(N_EDGES) > 2 * plain


@pytest.mark.parametrize("is_served", [False, True])
def test_a_click_plots_that_voxel_of_the_real_images(page, first_run, files, serve, is_served):
    open_review(page, serve(files.ica_dir).url if is_served else files.report_file.as_uri())
    page.evaluate(
        """() => { const { lineTo } = Path2D.prototype; window.heights = [];
        Path2D.prototype.lineTo = function (x, y) { heights.push(y); lineTo.call(this, x, y); };
        }"""
    )
    page.click("#sides", position={"x": 120, "y": 80})
    note = page.wait_for_selector("#lower[aria-label$=' mm']").get_attribute("aria-label")
    mm = [float(own) for own in re.findall(r"-?\d+", note.rpartition(" at ")[2].replace("−", "-"))]
    assert not is_served or page.inner_text("#cursor").endswith(note.rpartition(" at ")[2])
    drawn = -np.array(page.evaluate("heights")[-2 * 77 :])
    images = [nib.load(path) for path in (first_run.record["source"], files.out_file)]
    voxel = np.rint(nib.affines.apply_affine(np.linalg.inv(images[0].affine), mm)).astype(int)
    true = np.concatenate([image.get_fdata()[tuple(voxel)][3:] for image in images])
    assert np.corrcoef(drawn, true)[0, 1] > 0.999


def test_reapplying_keeps_the_place_under_a_name_with_markup(page, serve, tmp_path):
    bold, motion = write_bold(tmp_path, f"sub-{MARKUP}_bold.nii.gz")
    first = metaclean.run(bold, tmp_path / "out", motion=motion, **SETTINGS)
    files, noise = first.files, sorted({4} ^ set(first.labels.noise_numbers))
    word = "noise" if 4 in noise else "signal"
    fitted_at = (files.ica_dir / "melodic_mix").stat().st_mtime_ns
    open_review(page, serve(files.ica_dir).url)
    assert page.text_content("h1") == f"sub-{MARKUP}" and page.locator("img").count() == 0
    page.click("#save")
    page.wait_for_selector("#status:text-is('Nothing looked at yet')")
    assert not (files.ica_dir / names.CORRECTIONS).exists()

    page.select_option("#order", "number")
    page.click("#ic-4")
    page.click(f"[data-label={word}]")
    assert page.inner_text("#status") == "1 unsaved"
    page.click("#save")
    page.wait_for_selector("#status:text-is('Saved')")
    assert page.is_visible("#stale") and saved_marks(files.ica_dir) == {4: word}

    page.click("#apply")
    page.wait_for_selector("#status:text-is('Re-applied')")
    page.wait_for_selector("[data-shown='4']")
    assert page.input_value("#order") == "number" and looked_at(page) == {4: word}
    assert page.evaluate("scrollY") > 300 and page.is_enabled("#undo")
    assert page.is_hidden("#stale") and page.inner_text("#n-removed") == str(len(noise))
    assert json.loads(files.record_file.read_text())["corrected_components"] == [4]
    assert page_data(files.report_file)["applied"] == noise
    assert (files.ica_dir / "melodic_mix").stat().st_mtime_ns == fitted_at
    expected = metaclean.clean_run(
        *(bold, files.ica_dir, noise, tmp_path / "expected.nii"),
        mode="aggressive",
        motion=motion,
        highpass=100,
    )
    volumes = [nib.load(path).get_fdata() for path in (files.out_file, expected.out_file)]
    np.testing.assert_allclose(*volumes, atol=0.01)


def test_work_outlives_the_server_the_tab_and_the_browser(page, files, serve):
    server = serve(files.ica_dir)
    open_review(page, server.url)
    label(page, 1, "n")
    server.stop()
    label(page, 2, "s")
    page.click("#save")
    page.wait_for_selector("#error:has-text('not running')")
    page.click("#error-dialog button")
    server = serve(files.ica_dir)
    page.click("#save")
    page.wait_for_selector("#status:text-is('Saved')")
    assert saved_marks(files.ica_dir) == {1: "noise", 2: "signal"}

    with page.expect_response(lambda own: '"to":"unknown"' in (own.request.post_data or "")):
        label(page, 3, "u")
    page.evaluate("localStorage.clear()")
    page.reload()
    bring_up(page)
    assert looked_at(page) == {1: "noise", 2: "signal", 3: "unknown"}
    assert page.inner_text("#status") == "1 unsaved"


@pytest.mark.parametrize(("count", "x_step"), [(1, -6.0), (250, 6.0)])
def test_any_number_of_components_with_the_left_on_the_left(page, tmp_path, count, x_step):
    folder = write_melodic(tmp_path / "fsl.ica", count, x_step)
    report = metaclean.write_report(folder)
    explained = [c for c in page_data(report)["components"] if "mapCam" in c]
    assert len(explained) == min(count, N_DOUBTFUL_EXPLAINED)
    assert ("degenerate" in report.read_text()) == (count == 1)

    open_review(page, report.as_uri())
    assert page.locator("#list li").count() == count
    page.click(f"#ic-{count}")
    page.wait_for_selector(f"[data-shown='{count}']")
    assert page.inner_text("#cursor").endswith("at −33, 9, 3 mm")
    assert page.locator("#sides").evaluate(WARM_PIXELS) < 0.45
    press(page, "u")
    assert read_labels(download(page, tmp_path)[0], read_mixing(folder)).unknown[-1]
