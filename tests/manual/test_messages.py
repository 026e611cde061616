"""One message names the flag in the command, and the keyword in Python."""

import ast
import inspect
import pickle
import re
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import metaclean
from metaclean.cli import build_parser, main
from metaclean.core.errors import InputError, with_keywords


@pytest.mark.parametrize(
    ("message", "in_python"),
    [
        ("Give it with --dummy-scans", "Give it with `dummy_scans`"),
        ("Give --highpass 100 --lowpass 10", "Give `highpass=100` `lowpass=10`"),
        ("Add --kind=tangent (see --dim)", 'Add `kind="tangent"` (see `dim`)'),
        ("Choose another -o, or give -h -1", "Choose another `out`, or give `highpass=-1`"),
        ("Run `metaclean clean --labels`", None),
        ("it replaces my --old/run-o.nii and a--b", None),
    ],
)
def test_flags_become_keywords(message, in_python):
    assert with_keywords(message) == (in_python or message)


def test_each_caller_reads_its_own_name(tmp_path, capsys):
    image = nib.Nifti1Image(np.ones((4, 4, 4, 20), "f4"), np.eye(4))  # with no TR
    image.to_filename(bold := tmp_path / "a --b c.nii")
    assert main(["ica", str(bold), "-o", str(tmp_path / "out")]) == 1
    assert "seconds with --tr" in capsys.readouterr().err
    with pytest.raises(InputError, match="seconds with `tr`") as raised:
        metaclean.decompose(bold, tmp_path / "out")
    assert pickle.loads(pickle.dumps(raised.value)).subject == str(bold)
    with pytest.raises(InputError, match="seconds with `t_r`"):
        metaclean.Denoiser().fit(image)


def test_help_lists_every_command_with_the_main_one_first(capsys):
    listed = re.findall(r"^  ([a-z-]+)  +[A-Z]", build_parser().format_help(), re.MULTILINE)
    with pytest.raises(SystemExit):
        main(["unknown"])
    known = re.findall(r"[a-z-]+", capsys.readouterr().err.partition("choose from")[2])
    assert listed[0] == "run" and sorted(listed) == sorted(known)


def messages(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            is_message = ast.unparse(node.func) == "InputError"
        else:
            is_assigned = isinstance(node, ast.Assign | ast.AugAssign)
            is_message = is_assigned and re.match(r"\(?(cause|remedy)\b", ast.unparse(node))
        parts = ast.walk(node) if is_message else ()
        yield from (own.value for own in parts if isinstance(getattr(own, "value", 0), str))


def test_every_flag_in_a_message_has_its_keyword():
    """Another program's flag, or one that only the command has, belongs in backticks."""
    publics = (getattr(metaclean, name) for name in metaclean.__all__)
    keywords = {
        name for own in publics for name in re.findall(r"(?m)^(\w+) : ", inspect.getdoc(own))
    }
    named = set()
    for path in Path(metaclean.__file__).parent.glob("[!_]*/**/*.py"):
        for text in messages(ast.parse(path.read_text())) if path.parent.name != "cli" else ():
            named.update(re.findall(r"`(\w+)", with_keywords(re.sub(r"`[^`]*`?", "", text))))
    assert len(named) > 30 and named - keywords == {"derivatives"}  # only the command gets there
