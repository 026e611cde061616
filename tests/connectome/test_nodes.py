from pathlib import Path

from nipype import Node, Workflow

from metaclean.workflows.connectome.extraction import extract_connectome
from metaclean.workflows.connectome.fingerprints import fingerprint
from nipype_interfaces.connectome import (
    CompareCleaning,
    Connectome,
    DynamicFingerprint,
    Fingerprint,
    FnirsConnectome,
)
from tests.connectome.recordings import simulate_recording, write_snirf


def run_node(interface, folder):
    return Node(interface, "node", base_dir=str(folder)).run().outputs


def test_the_connectome_node_equals_the_function(tmp_path, make_bold, atlas):
    bold = make_bold()
    outputs = run_node(
        Connectome(in_file=bold, atlas=str(atlas), kind="partial", bandpass=(0.01, 0.1)), tmp_path
    )
    expected = extract_connectome(
        bold, tmp_path / "out", atlas=atlas, kind="partial", bandpass=(0.01, 0.1)
    )
    assert Path(outputs.matrix_file).parent == tmp_path / "node"
    assert Path(outputs.matrix_file).read_text() == expected.matrix_file.read_text()


def test_cohort_nodes(tmp_path, table):
    outputs = run_node(Fingerprint(table=str(table), match="geodesic"), tmp_path)
    assert outputs.idiff == fingerprint(table, tmp_path / "out", match="geodesic")["idiff"]
    dynamic = DynamicFingerprint(table=str(table), windows=[20, 100], pairs=[(1, 2)])
    assert run_node(dynamic, tmp_path).best_window == 100
    measures = run_node(CompareCleaning(before=str(table), after=str(table)), tmp_path).measures
    assert measures["pearson_idiff"]["after"] == measures["pearson_idiff"]["before"]


def test_fnirs_feeds_fingerprinting_in_a_workflow(tmp_path):
    lines = ["participant_id\trun\tpath"]
    for person, run in ((0, 0), (0, 1), (1, 0), (1, 1)):
        simulated = simulate_recording(person, run, 10, rate=2, individuality=2, movements=0)
        write_snirf(tmp_path / f"{person}{run}.snirf", simulated.intensity, simulated.rate)
        lines.append(f"{person}\t{run}\t{person}{run}.snirf")
    (tmp_path / "runs.tsv").write_text("\n".join(lines))
    workflow = Workflow("study", base_dir=str(tmp_path))
    workflow.config["execution"]["crashdump_dir"] = str(tmp_path)
    fnirs = Node(FnirsConnectome(in_file=tmp_path / "runs.tsv", figure=False), "fnirs")
    workflow.connect(fnirs, "hbt_dir", Node(Fingerprint(), "scores"), "table")
    results = {node.name: node.result.outputs for node in workflow.run()}
    assert results["scores"].identification_rate == 1
