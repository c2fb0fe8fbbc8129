"""`fedlab-kit list`, `check` and `init`."""

import inspect
import math
import platform
from importlib import metadata
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fedlab_kit as fk
from fedlab_kit.paths import data_folder, runs_folder


def list_names(settings: Annotated[bool, Option("--settings", help="List the settings instead.")] = False) -> None:
    """List the methods, data sets and experiments."""
    methods = fk.methods.METHODS | fk.methods.SPEEDRUNS
    if settings:
        owners = {"every method": fk.settings.groups.SHARED, "+fedx": fk.settings.declared_on(fk.methods.FedX)}
        owners |= {name: fk.settings.declared_on(method) for name, method in methods.items()}
        for owner, fields in owners.items():
            _print_section(f"Settings of {owner}", {name: field.metadata["doc"] for name, field in fields.items()})
        return
    summaries = {name: (inspect.getdoc(method) or "").partition("\n")[0] for name, method in methods.items()}
    _print_section("Methods (add +fedx to a self-supervised one, +centralised to any)", summaries)
    _print_section("Data sets (or give a folder of photos, or an .npz file)", fk.data.names())
    _print_section("Experiments", fk.experiments.names())


def _print_section(title: str, entries: dict[str, str]) -> None:
    if entries:
        width = max(map(len, entries))
        print(title, *(f"  {name:<{width}}  {text}" for name, text in entries.items()), "", sep="\n")


def check() -> None:
    """Print versions and the device, then make a smoke run. Send the output to your instructor."""
    print(f"fedlab-kit {fk.__version__}, Python {platform.python_version()}, {platform.platform()}")
    print(
        ", ".join(
            f"{name} {metadata.version(name)}" for name in ("torch", "torchvision", "numpy", "pandas", "ipywidgets")
        )
    )
    print(f"Data folder: {data_folder()}\nRun store: {runs_folder()}")
    result = fk.run("fedcl", scale="smoke", store=False, progress=False)
    used = result.record["stages"]["train"]["summary"]["environment"]
    print(f"Device: {used['device']} ({used['hardware']}), {used['threads']} threads")
    if not math.isfinite(result.history["loss"].iloc[-1]):
        raise ValueError("The smoke run's loss is not a number.")
    print(f"Smoke run: FedCL's three stages finished in {result.seconds:.1f} s. Everything works.")


def init(folder: Annotated[Path, Argument(help="Where the lessons go. Files already there are kept.")]) -> None:
    """Copy the course into a folder of your own."""
    from fedlab_kit.course import copy_course

    copied, kept = copy_course(folder)
    print(f"Copied {len(copied)} files to {folder}.")
    for path in kept:
        print(f"Kept your {path}, which differs from the kit's. Rename it and run init again to get both.")
    print(f'Next: jupyter lab "{folder / "00_start_here.ipynb"}"')
