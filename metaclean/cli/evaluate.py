from typing import Any

import metaclean
from metaclean.cli._flags import Commands, add_command
from metaclean.core.options.training import EvaluateOptions


def register(commands: Commands) -> None:
    summary = "Score a classifier, or the training method, on labelled runs."
    add_command(commands, "evaluate", summary, EvaluateOptions, handle)


def handle(**options: Any) -> None:
    results = metaclean.evaluate(**options)
    is_of_model = options.get("protocol", EvaluateOptions.protocol) == "model"
    for name in ["summary", "thresholds"] if is_of_model else ["summary"]:
        print(results[name].round(3).to_string(index=False), end="\n\n")
    print(f"Wrote {', '.join(f'{name}.tsv' for name in results)} in {options['out']}")
