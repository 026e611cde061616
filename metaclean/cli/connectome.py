"""The commands that make connectomes and analyse them."""

from typing import Any

from metaclean.cli._flags import Commands, add_command, calling
from metaclean.core.options import connectome as options


def _fetch_atlases(**given: Any) -> None:
    from metaclean.workflows.connectome.fetching import fetch_atlases

    fetch_atlases(**given)


def register(commands: Commands) -> None:
    def add(name: str, summary: str, kind: type, function: str) -> None:
        add_command(commands, name, summary, kind, calling(function))

    summary = "Extract a run's region time series and connectivity matrix."
    add("connectome", summary, options.ConnectomeOptions, "extract_connectome")
    summary = "Download named atlases, for a machine without a network."
    add_command(commands, "fetch-atlas", summary, options.FetchOptions, _fetch_atlases)
    summary = "Identify people by their connectomes."
    add("fingerprint", summary, options.FingerprintOptions, "fingerprint")
    summary = "Find the time scales of people's fingerprints."
    add("dynamic", summary, options.DynamicOptions, "dynamic_fingerprint")
    summary = "Tell from connectomes whether cleaning helped."
    add("compare", summary, options.CompareOptions, "compare_cleaning")
    summary = "Make HbO, HbR and HbT connectomes from SNIRF files."
    add("fnirs", summary, options.FnirsOptions, "fnirs_connectome")
