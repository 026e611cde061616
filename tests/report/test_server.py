import json
from http.client import HTTPConnection

import nibabel as nib
import numpy as np

from metaclean.io import names
from metaclean.io.corrections import corrections_revision

SAVE = {"labels": ["noise"] + ["signal"] * 5, "revision": ""}


def ask(server, path, body=None, **headers):
    connection = HTTPConnection(*server.server_address)
    connection.request("GET" if body is None else "POST", path, body and json.dumps(body), headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def test_only_the_token_on_loopback_opens_it_and_only_whole_labels_are_saved(files, serve):
    server = serve(files.ica_dir)
    root = f"/{server.token}/"
    assert server.server_address[0] == "127.0.0.1"
    assert ask(server, root, Host="localhost:9000")[0] == 200
    assert ask(server, "/")[0] == ask(server, "/wrong/save", SAVE)[0] == 403
    assert ask(server, root, Host="elsewhere.invalid")[0] == 403
    assert ask(server, root + "melodic_mix")[0] == 404
    assert ask(server, root + "save", [1])[0] == 400
    for labels in (["noise"], ["maybe"] * 6, None):
        assert ask(server, root + "save", SAVE | {"labels": labels})[0] == 409
    assert not (files.ica_dir / names.CORRECTIONS).exists()


def test_labels_saved_by_another_program_are_never_lost(files, serve):
    server, path = serve(files.ica_dir), files.ica_dir / names.CORRECTIONS
    theirs = "\n".join(f"{number}, Movement, True" for number in range(1, 7))
    path.write_text(theirs)
    status, message = ask(server, f"/{server.token}/save", SAVE)
    assert status == 409 and "has changed" in message and path.read_text() == theirs

    current = SAVE | {"revision": corrections_revision(files.ica_dir)}
    assert ask(server, f"/{server.token}/save", current)[0] == 200
    assert path.read_text().endswith("[1]\n")
    assert [copy.read_text() for copy in files.ica_dir.glob("*_before-*")] == [theirs]


def test_a_folder_with_no_record_is_cleaned_into_the_given_file(first_run, files, serve, tmp_path):
    files.record_file.unlink()
    server = serve(files.ica_dir, tmp_path / "clean.nii")
    ask(server, f"/{server.token}/save", SAVE)
    assert ask(server, f"/{server.token}/apply", SAVE)[0] == 200
    removed = (
        nib.load(first_run.record["source"]).get_fdata()
        - nib.load(tmp_path / "clean.nii").get_fdata()
    )
    course = np.loadtxt(files.ica_dir / "melodic_mix")[:, 0]
    strongest = max(removed.reshape(-1, 80), key=np.std)
    assert abs(np.corrcoef(strongest, course)[0, 1]) > 0.999
