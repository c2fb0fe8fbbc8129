"""`fedlab-kit run` and `fedlab-kit runs`."""

import json
from typing import Annotated

from typer import Argument, Option

import fedlab_kit as fk
from fedlab_kit.cli.options import Changes, parse_changes
from fedlab_kit.paths import runs_folder


def run(
    method: Annotated[str, Argument(help="A name such as fedcl or fedsimclr+fedx, or file.py:Class.")],
    data: Annotated[str, Option(help="A name, a folder of photos or an .npz file.")] = "fashion-mnist-sample",
    scale: Annotated[str | None, Option(help="smoke, demo (the default), laptop (a speedrun's) or paper.")] = None,
    seed: int = 0,
    changes: Changes = None,
    store: Annotated[bool, Option(help="Use the run store. Without it, always train and keep nothing.")] = True,
    as_json: Annotated[bool, Option("--json", help="Print the result and its history as JSON.")] = False,
) -> None:
    """Train one method and score it beside its floors."""
    settings = {"seed": seed} | parse_changes(changes)
    for name in settings.keys() & {"method", "data", "scale", "store", "progress", "watch"}:
        raise ValueError(f"{name} is not a setting. `fedlab-kit run --help` shows the options.")
    result = fk.run(method, data, scale, store=store, **settings)
    if as_json:
        print(json.dumps(result.summary() | {"history": json.loads(result.history.to_json(orient="records"))}))
    else:
        print(result)


def runs(
    delete: Annotated[list[str] | None, Option(metavar="KEY", help="Delete this run; may be repeated.")] = None,
) -> None:
    """List the stored runs and the space that they take, or delete some."""
    if delete:
        fk.runs.delete(*delete)
    table = fk.runs.stored()
    if len(table):
        print(table.round(1).to_string())
    print(f"{len(table)} stored, {fk.runs.megabytes():.1f} MB in {runs_folder()}")
