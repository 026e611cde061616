from metaclean.cli._flags import Commands, add_command, calling
from metaclean.core.options import encoders

_ACTIONS = {
    "fit": (encoders.FitOptions, "train an encoder on a cohort's runs"),
    "apply": (encoders.ApplyOptions, "write each run's features"),
    "evaluate": (encoders.ReliabilityOptions, "score identification by duration, and ICC"),
    "tune": (encoders.TuneOptions, "search VarCoNet's settings for the best identification"),
    "probe": (encoders.ProbeOptions, "cross-validate a classifier of a phenotype"),
}


def register(commands: Commands) -> None:
    summary = "Train and use learned connectomes: VarCoNet and HFMCA."
    parser = commands.add_parser("embed", help=summary, description=summary)
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (kind, summary) in _ACTIONS.items():
        add_command(actions, name, summary, kind, calling(f"{name}_encoder"))
