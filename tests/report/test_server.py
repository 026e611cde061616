import json
import os
import stat
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from metaclean import InputError
from metaclean.io import names
from tests.report.samples import ask, mark, page_data, saved_marks


def saving(server, number=1, word="noise"):
    """What the page that is served now would send."""
    data = page_data(ask(server, "")[1])
    change = {"number": number, "from": data["marks"][number - 1], "to": word}
    return {"run": data["server"]["run"], "checksum": data["checksum"], "changes": [change]}


def test_only_the_token_on_loopback_opens_it_and_only_its_own_labels_are_saved(files, serve):
    server = serve(files.ica_dir)
    good = saving(server)
    assert server.server_address[0] == "127.0.0.1"
    assert ask(server, "", Host="localhost:9000")[0] == 200
    assert ask(server, "/")[0] == ask(server, "/wrong/save", good)[0] == 403
    assert ask(server, "", Host="elsewhere.invalid")[0] == 403
    assert ask(server, "melodic_mix")[0] == 404
    assert ask(server, "save", [1])[0] == 400
    changes = [
        [good["changes"][0] | own] for own in ({"number": 7}, {"number": 0}, {"to": "maybe"})
    ]
    for wrong in (*({"changes": own} for own in (*changes, None)), {"checksum": "0"}, {"run": "."}):
        status, message = ask(server, "save", good | wrong)
        assert status == 409 and "unexpected" not in message
    assert not (files.ica_dir / names.CORRECTIONS).exists()


def test_a_study_serves_only_its_own_runs_and_a_damaged_one_says_why(study, files, serve, tmp_path):
    (tmp_path / "out" / "elsewhere").symlink_to(files.folder)
    (study[0].ica_dir / "melodic_IC.nii.gz").write_bytes(b"damaged")
    server = serve(tmp_path / "out")
    rows = page_data(ask(server, "")[1])["rows"]
    assert [row["name"] for row in rows] == ["sub-01/rest", "sub-02/rest", "sub-03/rest"]
    assert ask(server, f"run?run={files.ica_dir}")[0] == 409
    status, text = ask(server, rows[0]["link"])
    assert status == 409 and "melodic_IC.nii.gz" in text and "All runs" in text
    with pytest.raises(InputError, match="for one run"):
        serve(tmp_path / "out", labels=[1])
    with pytest.raises(InputError, match="holds no run"):
        serve(tmp_path / "raw")


def test_the_address_is_the_user_s_alone_and_is_not_reused_while_taken(study, serve, tmp_path):
    first, second = serve(tmp_path / "out"), serve(tmp_path / "out")
    assert first.token != second.token and first.server_port != second.server_port
    [path] = Path(os.environ["XDG_STATE_HOME"]).rglob("*.json")
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700


def test_labels_saved_meanwhile_or_by_another_program_are_never_lost(files, serve):
    server, path = serve(files.ica_dir), files.ica_dir / names.CORRECTIONS
    request = saving(server, 1, "signal")
    mark(files.ica_dir, {2: "unknown"})
    assert ask(server, "save", request)[0] == 200
    assert saved_marks(files.ica_dir) == {1: "signal", 2: "unknown"}

    theirs = "\n".join(f"{number}, Movement, True" for number in range(1, 7))
    path.write_text(theirs)
    status, message = ask(server, "save", request)
    assert status == 409 and "has changed" in message and path.read_text() == theirs
    assert ask(server, "save", saving(server, 1, "signal"))[0] == 200
    assert path.read_text().endswith("[2, 3, 4, 5, 6]\n")
    assert [copy.read_text() for copy in files.ica_dir.glob("*_before-*")] == [theirs]


def test_the_server_reads_any_label_file_for_the_page(files, serve):
    server = serve(files.ica_dir)
    request = saving(server) | {"name": "../mine.csv"}
    marks = json.loads(ask(server, "read", request | {"text": "2,3"})[1])["marks"]
    assert marks == ["signal", "noise", "noise", "signal", "signal", "signal"]
    assert ask(server, "read", request | {"text": "9"})[1].startswith("../mine.csv: component 9")


def test_a_folder_with_no_record_is_cleaned_into_the_given_file(first_run, files, serve, tmp_path):
    files.record_file.unlink()
    (out := tmp_path / "clean.nii").write_text("someone's work")
    with pytest.raises(InputError, match="it exists"):
        serve(files.ica_dir, out)
    out.unlink()
    server = serve(files.ica_dir, out)
    mark(files.ica_dir, {1: "noise"} | dict.fromkeys(range(2, 7), "signal"))
    assert ask(server, "apply", saving(server))[0] == 200
    removed = nib.load(first_run.record["source"]).get_fdata() - nib.load(out).get_fdata()
    course = np.loadtxt(files.ica_dir / "melodic_mix")[:, 0]
    strongest = max(removed.reshape(-1, 80), key=np.std)
    assert abs(np.corrcoef(strongest, course)[0, 1]) > 0.9

    # Saving alone leaves the figures those of the image that is there.
    applied = page_data(ask(server, "")[1])
    ask(server, "save", saving(server, 2))
    saved = page_data(ask(server, "")[1])
    assert (saved["applied"], saved["dvars"]) == ([1], applied["dvars"])
    assert (saved["marks"][1], saved["appliedMarks"][1]) == ("noise", "signal")
