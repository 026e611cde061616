"""From a BOLD run to a cleaned one, and on to its connectome."""

import os
from pathlib import Path
from typing import Any

from nipype import IdentityInterface, Node, Workflow

from metaclean.core.errors import StrPath
from metaclean.io.memory import estimate_run_memory_gb
from nipype_interfaces.connectome import Connectome
from nipype_interfaces.denoise import Clean, Decompose, Label

DEFAULT_MEM_GB = 4.0  # 1,000 volumes at 2 mm in MNI space need no more
_INPUTS = ["in_file", "mask", "tr", "dummy_scans", "motion", "model"]
_OUTPUTS = ["out_file", "ica_dir", "labels_file", "components_file"]
_CONNECTOME_OUTPUTS = ["timeseries_file", "matrix_file", "coverage_file"]
_POLL_SECONDS = 0.05  # MultiProc's default of 2 s at each step would outlast the work


def init_metaclean_wf(
    in_file: StrPath | None = None,
    *,
    dim: int = 0,
    seed: int = 0,
    head: str | None = None,
    threshold: float | None = None,
    mode: str = "soft",
    highpass: float | None = None,
    atlas: StrPath | None = None,
    kind: str = "pearson",
    ica_out_dir: StrPath | None = None,
    mem_gb: float | None = None,
    omp_nthreads: int = 1,
    name: str = "metaclean_wf",
) -> Workflow:
    """Decompose, label and clean one run, and with an ``atlas`` make its connectome.

    ``inputnode`` has in_file, mask, tr, dummy_scans, motion and model; only in_file is needed.
    ``outputnode`` has out_file, ica_dir, labels_file and components_file, and with an atlas
    timeseries_file, matrix_file and coverage_file. Memory is estimated from ``in_file`` if that
    is known now. ``ica_out_dir`` keeps the decomposition, and your corrections, out of the cache.
    """
    mem_gb = mem_gb or (estimate_run_memory_gb(in_file) if in_file else DEFAULT_MEM_GB)

    def step(node_name: str, interface: Any, **inputs: Any) -> Node:
        given = {key: value for key, value in inputs.items() if value is not None}
        return Node(interface(**given), node_name, n_procs=omp_nthreads, mem_gb=mem_gb)

    inputnode = Node(IdentityInterface(_INPUTS, mandatory_inputs=False), "inputnode")
    if in_file:
        inputnode.inputs.in_file = _absolute(in_file)
    outputs = _OUTPUTS + (_CONNECTOME_OUTPUTS if atlas else [])
    outputnode = Node(IdentityInterface(outputs), "outputnode")
    decompose = step("decompose", Decompose, dim=dim, seed=seed, out_dir=_absolute(ica_out_dir))
    label = step("label", Label, head=head, threshold=threshold)
    clean = step("clean", Clean, mode=mode, highpass=highpass)

    workflow = Workflow(name)
    workflow.config["execution"]["poll_sleep_duration"] = _POLL_SECONDS

    def wire(source: Node, target: Node, *fields: str) -> None:
        workflow.connect([(source, target, [(field, field) for field in fields])])

    wire(inputnode, decompose, "in_file", "mask", "tr", "dummy_scans")
    wire(inputnode, label, "model")
    wire(inputnode, clean, "in_file", "mask", "motion")
    wire(decompose, label, "ica_dir")
    wire(decompose, clean, "ica_dir", "tr", "dummy_scans")
    wire(label, clean, "labels_file")
    wire(decompose, outputnode, "ica_dir")
    wire(label, outputnode, "labels_file", "components_file")
    wire(clean, outputnode, "out_file")
    if atlas:
        source = _absolute(atlas) if Path(atlas).exists() else os.fspath(atlas)
        connectome = step("connectome", Connectome, atlas=source, kind=kind)
        workflow.connect(clean, "out_file", connectome, "in_file")
        workflow.connect(inputnode, "motion", connectome, "motion_file")
        wire(inputnode, connectome, "mask")
        wire(decompose, connectome, "tr", "dummy_scans")
        wire(connectome, outputnode, *_CONNECTOME_OUTPUTS)
    return workflow


def _absolute(path: StrPath | None) -> str | None:
    """Nodes run in folders of their own."""
    return str(Path(path).absolute()) if path else None
