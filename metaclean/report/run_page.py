"""One run's page."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from metaclean.core.structures import count_dummy_scans
from metaclean.io.names import run_name
from metaclean.report.content import RunReport
from metaclean.report.pages import render
from metaclean.report.run_data import run_data

_MAX_DOWNLOAD_STEM = 180


def render_run(report: RunReport, server: Mapping[str, Any] | None = None) -> str:
    """``server`` is what a served page needs to save and re-apply."""
    labelled, cleaning = report.labelled, report.cleaning
    noise = cleaning.noise_numbers if cleaning else labelled.labels.noise_numbers
    title = report.title or run_title(report.name, report.record.get("source"), report.ica_dir)
    stem = re.sub(r"[^\w+-]+", "_", title, flags=re.ASCII).strip("_-")[:_MAX_DOWNLOAD_STEM]
    return render(
        "run",
        ["run"],
        report=report,
        title=title,
        n_components=len(labelled.labels),
        n_noise=len(noise),
        n_doubtful=int((labelled.is_doubtful & ~labelled.is_personal).sum()),
        n_corrected=int(labelled.is_corrected.sum()),
        facts=_facts(report),
        commands=_commands(report),
        server=server,
        data={**run_data(report, bool(server)), "server": server, "fileStem": stem or "run"},
    )


def run_title(name: str, *paths: Any) -> str:
    """A name such as "rest" gets the folders that tell whose it is, from the first such path."""
    if "sub-" in name:
        return name
    folders = [
        [part for part in Path(own).parent.parts[1:] if part != name] for own in paths if own
    ]
    for parts in folders:
        if found := [part for part in parts if part.startswith(("sub-", "ses-"))]:
            return "/".join([*found, name])
    numbered = (part for parts in folders for part in parts[:-4:-1] if re.search(r"\d", part))
    return "/".join([*(list(numbered)[:1] or folders[0][-1:]), name])


def _facts(report: RunReport) -> dict[str, str]:
    labelled, record = report.labelled, report.record
    decomposition, details = labelled.decomposition, labelled.details
    grid, model = decomposition.mask.grid, record.get("model") or details["model"]
    voxel = " × ".join(f"{mm:.3g}" for mm in grid.voxel_mm)
    dummy_scans = count_dummy_scans(decomposition.mixing)
    settings = {k: v for k, v in record.get("settings", {}).items() if v not in (None, [])}
    if named := settings.get("confounds"):
        settings["confounds"] = " ".join(own if isinstance(own, str) else "given" for own in named)
    facts = {
        "Source": None if "runs" in record else record.get("source"),
        "Runs": ", ".join(
            f"{run_name(own['cleaned'])} (from volume {own['first_volume']})"
            for own in record.get("runs", ())
        ),
        "ICA folder": report.ica_dir,
        "Timing": f"{len(decomposition.mixing)} volumes, TR {decomposition.t_r:g} s"
        + (f", {dummy_scans} dummy scans left as they were" if dummy_scans else ""),
        "Voxels": f"{len(decomposition.mask):,} of {voxel} mm",
        "Decomposition": decomposition.checksum
        + (" (stopped before converging)" * (record.get("ica", {}).get("converged") is False)),
        "Model": f"{model['name']} ({model['checksum'][:12]}), classifier {model['head']}, "
        f"removing below {details['threshold']:g}% signal",
        "Corrected": ", ".join(map(str, record.get("corrected_components", []))),
        "Settings": ", ".join(f"{k} {v}" for k, v in settings.items() if k != "data"),
        "Software": ", ".join(f"{k} {v}" for k, v in record.get("versions", {}).items()),
    }
    return {name: str(value) for name, value in facts.items() if value}


def _commands(report: RunReport) -> dict[str, str]:
    """The page's script ends the first with the name of each download."""
    folder = shlex.quote(str(report.ica_dir))
    apply = f"metaclean review {folder} --apply --labels"
    clean = f"metaclean clean BOLD --ica {folder} -o OUT.nii.gz --labels"
    return {"apply": apply if report.record else clean, "review": f"metaclean review {folder}"}
