from typing import Any

from metaclean.cli._flags import Commands, add_command, calling
from metaclean.core.options.training import AdaptOptions


def register(commands: Commands) -> None:
    summary = "Adapt the classifier to your site, from runs that you have labelled."
    add_command(commands, "adapt", summary, AdaptOptions, calling("adapt", describe))


def describe(result: Any) -> str:
    lines = [f"On {result.n_components} components that were not fitted ({result.validation}):"]
    for when, found in (("before", result.before), ("after", result.after)):
        lines.append(
            f"  {when:6}  accuracy {found['acc']:.3f}  signal kept {found['sen']:.3f}  "
            f"noise removed {found['spec']:.3f}"
        )
    return "\n".join([*lines, f"Wrote {result.model_file}; use it with --model"])
