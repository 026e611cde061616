import json

import nibabel as nib
import numpy as np
import pytest

import metaclean
from metaclean.classify.labelling import N_DOUBTFUL_EXPLAINED
from metaclean.io import names
from metaclean.io.labels import format_labels, read_labels
from metaclean.io.melodic import read_mixing
from metaclean.training.entries import find_personal_labels
from tests.report.samples import MARKUP, SETTINGS, page_data, write_bold, write_melodic

# How far across the coronal view its warm colours lie, from 0 to 1.
WARM_PIXELS = """(canvas) => {
  const half = Math.floor(canvas.height / 2);
  const { data } = canvas.getContext("2d").getImageData(0, half, canvas.width, half);
  const xs = [];
  for (let i = 0; i < data.length; i += 4) if (data[i] - data[i + 2] > 100) xs.push(i / 4);
  return xs.reduce((sum, x) => sum + (x % canvas.width), 0) / xs.length / canvas.width;
}"""


def open_review(page, url):
    page.goto(url)
    page.wait_for_selector("[data-shown]")
    if page.locator("#review").bounding_box()["y"] >= page.viewport_size["height"] / 2:
        page.keyboard.press("n")  # while they are out of view, a key only brings the components up
    assert page.is_disabled("#undo")


def download(page, path):
    with page.expect_download() as pending:
        page.keyboard.press("Control+s")
    pending.value.save_as(path)
    return path


def test_keys_relabel_and_undo_and_the_download_is_read_everywhere(page, files):
    data, mixing = page_data(files.report_file), read_mixing(files.ica_dir)
    open_review(page, files.report_file.as_uri())
    order = [int(text[3:]) for text in page.locator("#list b").all_inner_texts()]
    gaps = [abs(data["components"][number - 1]["p"] - 0.5) for number in order]
    assert gaps == sorted(gaps)

    for key in ("n", "s", "u", "s", "s", "n", "k", "n", "z", "z", "y"):
        page.keyboard.press(key)
    saved = download(page, files.ica_dir / names.CORRECTIONS)
    labels = read_labels(find_personal_labels(files.ica_dir), mixing)
    assert labels.noise_numbers == sorted([order[0], order[5]])
    assert np.flatnonzero(labels.unknown).tolist() == [order[2] - 1]
    assert saved.read_text() == format_labels(labels, ".", data["checksum"])
    fixlabels = pytest.importorskip("fsl.data.fixlabels")
    assert fixlabels.loadLabelFile(str(saved), returnIndices=True)[2] == labels.noise_numbers


def test_relabel_save_and_reapply_under_a_name_with_markup(page, serve, tmp_path):
    bold, motion = write_bold(tmp_path, f"{MARKUP}_bold.nii.gz")
    first = metaclean.run(bold, tmp_path / "out", motion=motion, **SETTINGS)
    files, noise = first.files, sorted({1} ^ set(first.labels.noise_numbers))
    fitted_at = (files.ica_dir / "melodic_mix").stat().st_mtime_ns
    open_review(page, serve(files.ica_dir).url)
    assert page.text_content("h1") == MARKUP and page.locator("img").count() == 0

    page.click("#ic-1")
    page.click(f"[data-label={'noise' if 1 in noise else 'signal'}]")
    assert page.inner_text("#status") == "1 unsaved"
    page.click("#save")
    page.wait_for_selector("#status:text-is('Saved')")
    assert page.is_visible("#stale")
    assert (files.ica_dir / names.CORRECTIONS).read_text().endswith(f"{noise}\n")

    page.click("#apply")
    page.wait_for_selector("#status:text-is('Re-applied')")
    assert page.is_hidden("#stale") and page.inner_text("#n-removed") == str(len(noise))
    assert json.loads(files.record_file.read_text())["corrected_components"] == [1]
    assert page_data(files.report_file)["applied"] == noise
    assert (files.ica_dir / "melodic_mix").stat().st_mtime_ns == fitted_at
    expected = metaclean.clean_run(
        *(bold, files.ica_dir, files.ica_dir / names.CORRECTIONS, tmp_path / "expected.nii"),
        mode="aggressive",
        motion=motion,
        highpass=100,
    )
    volumes = [nib.load(path).get_fdata() for path in (files.out_file, expected.out_file)]
    np.testing.assert_allclose(*volumes, atol=0.01)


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
    assert page.locator("#ortho").evaluate(WARM_PIXELS) < 0.45
    page.keyboard.press("u")
    assert read_labels(download(page, tmp_path / "saved.txt"), read_mixing(folder)).unknown[-1]


def test_the_group_table_sorts_filters_and_links(page, files):
    record = json.loads(files.record_file.read_text())
    for name, share in (("sub-02", 0.001), (MARKUP, 0.999)):
        path = files.folder / f"{name}_desc-metaclean_bold.json"
        path.write_text(json.dumps(record | {"variance_removed": share}))
    result = metaclean.report_group(
        files.folder.glob("*_bold.json"), files.folder, {"sub-9": MARKUP}
    )
    page.goto(result.page_file.as_uri())
    expected = [MARKUP, files.name, "sub-02"]
    for order in (expected, expected[::-1]):
        page.click("text=Variance removed")
        assert [text.strip() for text in page.locator("tbody th").all_inner_texts()] == order
    assert page.inner_text("#failures") == f"sub-9: {MARKUP}" and page.locator("img").count() == 0
    page.fill("#search", "rest")
    assert page.locator("tbody tr:visible").count() == 1
    page.click("tbody a")
    page.wait_for_selector("[data-shown]")
