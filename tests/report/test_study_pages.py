"""A study in a browser: its table, its queue, and adapting."""

import json
import shlex

import numpy as np

import metaclean
from metaclean.io import names
from metaclean.io.classifier import load_model
from metaclean.io.tables import read_table
from tests.report.browsers import bring_up, forwarded, in_both_browsers, label, press
from tests.report.samples import MARKUP, edit_record, mark, saved_marks, set_probabilities


def table(page):
    page.wait_for_selector("tbody th")
    cells = (page.locator(own).all_text_contents() for own in ("tbody th", "tbody .state"))
    return list(zip(*cells, strict=True))


@in_both_browsers
def test_from_the_table_through_the_runs_and_back_on_a_forwarded_port(page, study, serve, tmp_path):
    with forwarded(serve(tmp_path / "out")) as url:
        page.goto(url)
        page.click("thead >> text=Run")
        page.fill("#search", "rest")
        assert table(page) == [(f"sub-0{n}/rest", "not reviewed") for n in (3, 2, 1)]
        page.click("tbody a")
        bring_up(page)
        label(page, 1, "Enter")
        page.click("#next-run")
        page.wait_for_selector("h1:text-is('sub-02/rest')")
        bring_up(page)
        label(page, 2, "u")
        page.click("#all-runs")
        states = ["saved, not applied", "in progress", "not reviewed"]
        assert [state for _, state in table(page)] == states
        assert page.input_value("#search") == "rest"
        assert page.text_content(".last th") == "sub-02/rest"

        page.click("#apply-saved")
        page.wait_for_selector("#job-body:has-text('Cleaned 1 of 1 run')")
        page.click("#job-close")
        page.wait_for_selector(".state .applied")
        assert [state for _, state in table(page)] == ["applied", *states[1:]]
    assert [list(saved_marks(files.ica_dir)) for files in study] == [[], [], [1]]


@in_both_browsers
def test_the_queue_weighs_doubt_by_variance_and_saves_each_label(page, study, serve, tmp_path):
    chances = [[0.55, 0, 0, 1, 1, 1], [1, 0.8, 0.52, 0, 0, 0], [0, 0, 0, 1, 0.5, 0.1]]
    for files, p_signal in zip(study, chances, strict=True):
        set_probabilities(files.ica_dir, p_signal)
        edit_record(files.record_file, component_variance=[0.02, 0.3, 0.001, 0.1, 0.3, 0.2])
    mark(study[2].ica_dir, {5: "signal"})
    page.goto(serve(tmp_path / "out").url)
    page.click("#queue")
    for number, key in ((2, "n"), (6, "Enter"), (1, "s"), (3, "z")):
        page.wait_for_selector(f"[data-shown='{number}']")
        press(page, key)
    page.wait_for_selector("[data-shown='1']")
    assert page.locator("#list li").count() == 4 and page.inner_text("#tally").startswith("2 of 4")
    expected = [{}, {2: "noise"}, {5: "signal", 6: "noise"}]
    assert [saved_marks(files.ica_dir) for files in study] == expected
    assert not (study[0].ica_dir / names.CORRECTIONS).exists()


def test_adapting_does_what_it_showed_and_keeps_a_person_s_labels(page, study, serve, tmp_path):
    def records():
        return [json.loads(files.record_file.read_text()) for files in study]

    page.goto(serve(tmp_path / "out").url)
    page.click("#adapt")
    page.wait_for_selector("#job-body:has-text('no component has been reviewed')")
    for files in study[:2]:  # a site that holds the opposite of the model
        p_signal = read_table(files.ica_dir / names.COMPONENTS, ["p_signal"]).numbers("p_signal")
        order = (np.argsort(p_signal) + 1).tolist()
        mark(files.ica_dir, dict.fromkeys(order[:2], "signal") | dict.fromkeys(order[4:], "noise"))
    before = records()
    given = [(files.ica_dir / names.CORRECTIONS).read_bytes() for files in study[:2]]
    page.click("#job-close")
    page.wait_for_selector(".state .saved")
    page.click("#adapt")
    page.wait_for_selector("#job-accept")
    assert "of your 8 labels" in page.inner_text("#job-body")
    scores = page.text_content("#scores")
    shown = set(page.locator("#changes a").all_text_contents())
    assert records() == before and not list(tmp_path.rglob("*.safetensors"))

    page.click("#job-accept")
    page.wait_for_selector("#job-body:has-text('Cleaned 3 of 3 runs')")
    [model], changed = tmp_path.glob("out/*.safetensors"), set()
    for files, old, new in zip(study, before, records(), strict=True):
        marks, noise = saved_marks(files.ica_dir), set(new["noise_components"])
        assert new["model"]["checksum"] == load_model(model).checksum
        assert all((number in noise) == (word == "noise") for number, word in marks.items())
        flipped = (noise ^ set(old["noise_components"])) - set(marks)
        changed |= {f"{files.folder.name}/rest, IC {number}" for number in flipped}
    assert changed == shown != set()
    assert [(files.ica_dir / names.CORRECTIONS).read_bytes() for files in study[:2]] == given

    # The adapted model has learned these labels, so it is not the one that is scored next time.
    page.click("#job-close")
    page.wait_for_selector(".state .applied")
    page.click("#adapt")
    assert page.text_content("#scores") == scores


def test_the_group_file_sorts_finds_failures_and_keeps_its_view(page, study, tmp_path):
    for files, share in zip(study, (0.5, 0.001, 0.999), strict=True):
        edit_record(files.record_file, variance_removed=share, warnings=["long " * 80 + "end"])
    mark(study[0].ica_dir, {1: "noise"})
    metaclean.write_report(study[1].ica_dir)
    records = [files.record_file for files in study]
    page.goto(metaclean.report_group(records, tmp_path, {MARKUP: MARKUP}).page_file.as_uri())
    expected = ["sub-03/rest", "sub-01/rest", "sub-02/rest"]
    for order in (expected, expected[::-1]):
        page.click("text=Variance removed")
        assert [name for name, _ in table(page)] == [*order, MARKUP]
    page.click("tbody a")
    page.wait_for_selector("h1:text-is('sub-02/rest')")
    page.go_back()
    page.reload()
    assert table(page)[0][0] == "sub-02/rest"
    is_cut = "(cells) => cells.some((cell) => cell.scrollWidth > cell.clientWidth)"
    assert not page.locator(".flags td").evaluate_all(is_cut)

    page.fill("#search", "onerror")
    assert table(page) == [(MARKUP, "failed")] and page.locator("img").count() == 0
    assert shlex.split(page.text_content("#adapt-command"))[4:] == [str(study[0].ica_dir)]
