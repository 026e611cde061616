"""Hostile conditions lose nothing, and leave nothing that looks finished."""

import errno
import gzip
import os
import shutil
import signal
import tempfile
import threading
import time
import tracemalloc
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import metaclean
from metaclean.core import runtime
from metaclean.io import images
from metaclean.io.atomic import staged_files, write_text
from tests.core.samples import BRAIN, contents, save, start_command, write


def limited(name, size):
    return f"import resource; resource.setrlimit(resource.{name}, ({size}, {size}))"


def signalled_while_writing(number):
    """Statements that make the process signal itself in the middle of its first image."""
    return (
        "import os, time\n"
        "from metaclean.io import images\n"
        "def interrupted(file, chunks):\n"
        "    file.write(next(chunks)); file.flush()\n"
        f"    os.kill(os.getpid(), {int(number)}); time.sleep(30)\n"
        "images.write_gzip = interrupted"
    )


def visible(folder):
    return {name: data for name, data in contents(folder).items() if not name.startswith(".")}


def clean_into(sample, out):
    return "clean", sample.bold, "--ica", sample.ica, "--labels", sample.labels, "-o", out


@pytest.mark.parametrize(
    ("shape", "name", "cause"),
    [
        ((30_000,) * 4, "bold.nii", "over the limit"),
        ((200, 200, 200, 9000), "bold.nii", "truncated"),
        ((200, 200, 200, 9000), "bold.nii.gz", "truncated"),
    ],
)
def test_an_absurd_header_is_refused_under_a_memory_cap(shape, name, cause, tmp_path, monkeypatch):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    raw, bold = header.binaryblock + bytes(5000), tmp_path / name
    bold.write_bytes(gzip.compress(raw) if name.endswith(".gz") else raw)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread reserves address space
    arguments = ("run", bold, "--tr", 2, "-o", tmp_path / "out")
    process = start_command(*arguments, prelude=limited("RLIMIT_AS", 2**30))
    [message] = process.communicate()[1].splitlines()
    assert process.returncode == 1
    assert cause in message
    assert list(tmp_path.iterdir()) == [bold]


@pytest.mark.parametrize("name", ["clean", "ica"])
def test_a_full_disk_keeps_the_earlier_output(name, sample, tmp_path):
    ica, out = shutil.copytree(sample.ica, tmp_path / "x.ica"), write(tmp_path / "o.nii.gz", "old")
    before = contents(tmp_path)
    arguments = clean_into(sample, out) if name == "clean" else ("ica", sample.bold, "-o", ica)
    process = start_command(
        *arguments, "-q", "--nthreads", 2, prelude=limited("RLIMIT_FSIZE", 9000)
    )
    [message] = process.communicate()[1].splitlines()
    assert process.returncode == 1
    assert f"{tmp_path if name == 'clean' else ica}: cannot write here" in message
    assert contents(tmp_path) == before


def test_a_read_only_folder(sample, tmp_path, monkeypatch, refused):
    def denied(**_):  # permissions do not bind root, who often runs the tests
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    ica = shutil.copytree(sample.ica, tmp_path / "x.ica")
    monkeypatch.setattr(tempfile, "mkdtemp", denied)
    for arguments in (
        clean_into(sample, tmp_path / "out.nii.gz"),
        ("ica", sample.bold, "-o", tmp_path / "new.ica"),
        ("run", sample.bold, "-o", tmp_path / "out"),
        ("label", ica),
    ):
        assert "cannot write here (Read-only file system)" in refused(*arguments)


def test_sigkill_during_a_write(sample, tmp_path, command):
    out = write(tmp_path / "cleaned.nii.gz", "old")
    process = start_command(
        *clean_into(sample, out), prelude=signalled_while_writing(signal.SIGKILL)
    )
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert visible(tmp_path) == {out.name: b"old"}
    assert list(tmp_path.rglob("*cleaned*.nii*")) == [out]
    command(*clean_into(sample, out))
    assert nib.load(out).shape == sample.volumes.shape


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_schedulers_or_users_interrupt_leaves_nothing_at_all(number, sample, tmp_path):
    prelude = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    arguments = ("ica", sample.bold, "-o", tmp_path / "x.ica")
    process = start_command(*arguments, prelude=prelude + signalled_while_writing(number))
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + number
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("n_moved", range(7))
def test_a_kill_while_files_move_never_mixes_two_results(n_moved, sample, tmp_path, monkeypatch):
    ica = shutil.copytree(sample.ica, tmp_path / "x.ica")
    new = contents(metaclean.decompose(sample.bold, tmp_path / "new.ica", dim=5, tr=3, seed=1))
    replace, moved = Path.replace, []

    def dying(source, target):
        if target.parent == ica and source.is_file():
            if len(moved) == n_moved:
                raise KeyboardInterrupt
            moved.append(target.name)
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", dying)
        metaclean.decompose(sample.bold, ica, dim=5, tr=3, seed=1)
    assert {name for name in contents(ica) if name[0] != "."} == set(moved or ["log.txt"])
    assert all(contents(ica)[name] == new[name] for name in moved)
    assert contents(metaclean.decompose(sample.bold, ica, dim=5, tr=3, seed=1)) == new


def test_two_writers_take_turns(tmp_path, monkeypatch):
    replace, ready, order = Path.replace, threading.Barrier(2), []

    def slow(source, target):
        if target.parent == tmp_path and source.is_file():
            order.append(source.read_text())
            time.sleep(0.02)
        return replace(source, target)

    def job(text):
        with staged_files(tmp_path) as staging:
            for name in ("a", "b", "c.json"):
                write_text(staging / name, text)
            ready.wait()

    monkeypatch.setattr(Path, "replace", slow)
    jobs = [threading.Thread(target=job, args=[text]) for text in "12"]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, jobs))
    assert "".join(order) in ("111222", "222111")
    assert contents(tmp_path) == dict.fromkeys(["a", "b", "c.json"], order[-1].encode())


def test_two_jobs_on_one_output_leave_one_whole_result(sample, tmp_path):
    out = tmp_path / "x.ica"
    jobs = [start_command("ica", sample.bold, "-o", out, "--dim", dim) for dim in (4, 5)]
    errors = [job.communicate()[1] for job in jobs]
    assert [job.returncode for job in jobs] == [0, 0], errors
    dim = len(metaclean.read_decomposition(out))
    assert contents(out) == contents(metaclean.decompose(sample.bold, tmp_path / "alone", dim=dim))


def test_nothing_is_written_outside_the_output(sample, tmp_path, monkeypatch):
    home = tmp_path / "home"
    home.mkdir()
    for variable in ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "TMPDIR"):
        monkeypatch.setenv(variable, str(home))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    before = contents(sample.bold.parent)
    process = start_command(
        "run", sample.bold, "-o", tmp_path / "out", "--no-report", "--threshold", 0
    )
    printed, errors = process.communicate()
    assert process.returncode == 0, errors
    assert "Wrote" in printed
    assert not list(home.iterdir())
    assert contents(sample.bold.parent) == before


def test_help_imports_nothing_heavy():
    heavy = "{'numpy', 'torch', 'nibabel', 'nipype'}"
    prelude = f"import sys; sys.modules.update(dict.fromkeys({heavy}))"
    process = start_command("--help", prelude=prelude)
    assert "demo" in process.communicate()[0]


def test_the_unmasked_run_is_never_held(tmp_path, monkeypatch):
    volumes = np.zeros((54, 60, 48, 200), "i2")
    noise = np.random.default_rng(0).integers(900, 1100, (*BRAIN.shape, 200))
    volumes[:18, :20, :16] = BRAIN[..., None] * noise
    bold, labels = save(tmp_path / "bold.nii", volumes), write(tmp_path / "noise.txt", "[1]")
    monkeypatch.setattr(images, "BLOCK_VALUES", 1)
    tracemalloc.start()
    ica = metaclean.decompose(bold, tmp_path / "x.ica", dim=3, nthreads=1)
    metaclean.clean_run(bold, ica, labels, tmp_path / "o.nii.gz", mask=ica / "mask.nii.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < volumes.size * 4 / 5


def test_one_limit_binds_blas_and_torch_and_is_inherited():
    import torch

    before = torch.get_num_threads()
    with runtime.limit_threads(1), runtime.limit_threads(None):
        assert {pool["num_threads"] for pool in threadpool_info()} == {1}
        assert torch.get_num_threads() == 1
    assert torch.get_num_threads() == before
