from typing import Any

from metaclean.cli._options import Commands, add_command, add_output, add_shared
from metaclean.cli._training import add_training_options, with_settings


def register(commands: Commands) -> None:
    parser = add_command(commands, "evaluate", "Score a model, or the training method.", handle)
    add_output(parser, "DIR", "folder for the tables")
    parser.add_argument(
        "--protocol",
        choices=["model", "sources", "subjects", "ablation"],
        default="model",
        help="score a model as it is (default); or train, leaving out sources or subjects",
    )
    add_shared(parser, "--model", "--head", "--threshold")
    add = parser.add_argument
    add("--target", dest="targets", nargs="+", default=(), metavar="DATASET", help="default: all")
    add("--fractions", type=float, nargs="+", default=(1.0,), metavar="F", help="of target labels")
    add("--folds", type=int, default=5, metavar="N", help="groups of subjects (default: 5)")
    add("--test-subjects", nargs="+", default=(), metavar="SUBJECT", help="one fixed split instead")
    add("--seeds", type=int, default=1, metavar="N", help="repeats to average (default: 1)")
    add_training_options(parser)


def handle(**options: Any) -> None:
    from metaclean.training.evaluation import evaluate

    results = evaluate(**with_settings(options))
    shown = ["summary", "thresholds"] if options["protocol"] == "model" else ["summary"]
    for name in shown:
        print(results[name].round(3).to_string(index=False), end="\n\n")
    print(f"Wrote {', '.join(f'{name}.tsv' for name in results)} in {options['out']}")
