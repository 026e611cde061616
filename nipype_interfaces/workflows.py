"""From a BOLD run to a cleaned one, and on to its connectome."""

import os
from pathlib import Path
from typing import Any

from nipype import IdentityInterface, Node, Workflow
from nipype.interfaces.base import Directory, File, SimpleInterface, TraitedSpec

from metaclean.core.errors import StrPath
from metaclean.io.bold import estimate_run_memory_gb
from nipype_interfaces.connectome import Connectome
from nipype_interfaces.denoise import MetaClean

DEFAULT_MEM_GB = 4.0  # 1,000 volumes at 2 mm in MNI space need no more
_INPUTS = ["in_file", "mask", "tr", "dummy_scans", "motion", "confounds_file", "model"]
_OUTPUTS = ["out_file", "record_file", "report_file", "ica_dir", "labels_file", "components_file"]
_CONNECTOME_OUTPUTS = ["timeseries_file", "matrix_file", "coverage_file"]
_POLL_SECONDS = 0.05  # MultiProc's default of 2 s at each step would outlast the work


class _FolderInputSpec(TraitedSpec):
    in_file = File(exists=True)


class _FolderOutputSpec(TraitedSpec):
    out_dir = Directory(exists=True)


class _ResultsFolder(SimpleInterface):
    """A folder that only a new run empties, so that corrections outlive new settings."""

    input_spec, output_spec = _FolderInputSpec, _FolderOutputSpec

    def _run_interface(self, runtime: Any) -> Any:
        self._results["out_dir"] = runtime.cwd
        return runtime


def init_metaclean_wf(
    in_file: StrPath | None = None,
    *,
    atlas: StrPath | None = None,
    kind: str = "pearson",
    ica_out_dir: StrPath | None = None,
    mem_gb: float | None = None,
    omp_nthreads: int = 1,
    name: str = "metaclean_wf",
    **options: Any,
) -> Workflow:
    """Make a workflow that cleans one run as ``run`` does; with an atlas, its connectome too.

    Parameters
    ----------
    in_file : path, optional
        The run. Leave it out to connect ``inputnode.in_file``.
    atlas : path or str, optional
        A label file, or a name such as ``schaefer400``.
    kind : {'pearson', 'partial', 'tangent'}, default 'pearson'
        The kind of connectome.
    ica_out_dir : path, optional
        A folder that keeps the results, and your corrections, out of Nipype's cache.
    mem_gb : float, optional
        Memory for each node. By default it is estimated from ``in_file``, or else 4.
    omp_nthreads : int, default 1
        Threads for each node.
    name : str, default 'metaclean_wf'
        The workflow's name.
    **options
        Those of ``metaclean.run``.

    Returns
    -------
    nipype.Workflow
        Its ``inputnode`` has ``in_file``, ``mask``, ``tr``, ``dummy_scans``, ``motion``,
        ``confounds_file`` and ``model``. Its ``outputnode`` has the outputs of ``MetaClean`` and,
        with an atlas, ``timeseries_file``, ``matrix_file`` and ``coverage_file``.

    Examples
    --------
    >>> from nipype_interfaces import init_metaclean_wf
    >>> example = metaclean.example_run("example")
    >>> workflow = init_metaclean_wf(example.bold, atlas=example.atlas, highpass=100)
    >>> workflow.list_node_names()
    ['clean', 'connectome', 'inputnode', 'outputnode', 'results']
    """
    mem_gb = mem_gb or (estimate_run_memory_gb(in_file) if in_file else DEFAULT_MEM_GB)

    def step(node_name: str, interface: Any, **inputs: Any) -> Node:
        given = {key: value for key, value in inputs.items() if value is not None}
        return Node(interface(**given), node_name, n_procs=omp_nthreads, mem_gb=mem_gb)

    inputnode = Node(IdentityInterface(_INPUTS, mandatory_inputs=False), "inputnode")
    for field, value in {"in_file": in_file, **options}.items():
        if field in _INPUTS and value is not None:
            is_path = isinstance(value, str | os.PathLike)
            setattr(inputnode.inputs, field, _absolute(value) if is_path else value)
    outputs = _OUTPUTS + (_CONNECTOME_OUTPUTS if atlas else [])
    outputnode = Node(IdentityInterface(outputs, mandatory_inputs=False), "outputnode")
    settings = {key: value for key, value in options.items() if key not in _INPUTS}
    clean = step("clean", MetaClean, out_dir=_absolute(ica_out_dir), **settings)

    workflow = Workflow(name)
    workflow.config["execution"]["poll_sleep_duration"] = _POLL_SECONDS

    def wire(source: Node, target: Node, *fields: str) -> None:
        workflow.connect([(source, target, [(field, field) for field in fields])])

    if not ica_out_dir:
        folder = Node(_ResultsFolder(), "results", run_without_submitting=True)
        wire(inputnode, folder, "in_file")
        wire(folder, clean, "out_dir")
    wire(inputnode, clean, *_INPUTS)
    wire(clean, outputnode, *_OUTPUTS)
    if atlas:
        source = _absolute(atlas) if Path(atlas).exists() else os.fspath(atlas)
        connectome = step("connectome", Connectome, atlas=source, kind=kind)
        workflow.connect(clean, "out_file", connectome, "in_file")
        wire(clean, connectome, "record_file")
        wire(inputnode, connectome, "mask")
        wire(connectome, outputnode, *_CONNECTOME_OUTPUTS)
    return workflow


def _absolute(path: StrPath | None) -> str | None:
    """Nodes run in folders of their own."""
    return str(Path(path).absolute()) if path else None
