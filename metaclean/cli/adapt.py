from pathlib import Path
from typing import Any

from metaclean.cli._options import Commands, add_command, add_output, add_shared


def register(commands: Commands) -> None:
    parser = add_command(commands, "adapt", "Fit a site's own classifier.", handle)
    add = parser.add_argument
    add("labelled", type=Path, nargs="+", metavar="LABELLED.ica", help="runs with your labels")
    add("--unlabelled", type=Path, nargs="+", default=(), metavar="X.ica", help="more of your runs")
    add_output(parser, "MODEL", "the model file to write")
    add("--name", default="site", help="the new classifier's name (default: site)")
    add_shared(parser, "--model", "--head", "--tr", "--seed", "--nthreads")


def handle(**options: Any) -> None:
    from metaclean.training.adaptation import adapt

    result = adapt(**options)
    print(f"On {result.n_components} components that were not fitted ({result.validation}):")
    for when, found in (("before", result.before), ("after", result.after)):
        print(
            f"  {when:6}  accuracy {found['acc']:.3f}  signal kept {found['sen']:.3f}  "
            f"noise removed {found['spec']:.3f}"
        )
    print(f"Wrote {result.model_file}; use it with --model")
