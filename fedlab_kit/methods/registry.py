"""From a name to a method's class."""

import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from fedlab_kit.checks import unknown_name
from fedlab_kit.federated import Method
from fedlab_kit.methods.dsfl import DSFL
from fedlab_kit.methods.fcl import FCL
from fedlab_kit.methods.fedavg import FedAvg, FedAvgFew
from fedlab_kit.methods.fedbyol import FedBYOL
from fedlab_kit.methods.fedca import FedCA
from fedlab_kit.methods.fedema import FedEMA
from fedlab_kit.methods.fedmatch import FedMatch, FedMatchServer
from fedlab_kit.methods.fedmoco import FedMoCo
from fedlab_kit.methods.fedprotocl import FedProtoCL
from fedlab_kit.methods.fedsimclr import FedCL, FedSimCLR, FLSimCLR, FLSimCLRv2
from fedlab_kit.methods.fedu import FedU
from fedlab_kit.methods.fedx import with_fedx
from fedlab_kit.methods.fmgan import FLFMGAN
from fedlab_kit.methods.moon import MoonUnsup
from fedlab_kit.methods.pseudo_label import FLPseudoLabel
from fedlab_kit.methods.speedrun import Speedrun, SpeedrunFedCL
from fedlab_kit.methods.uda import FLUDA

_BUILT_IN: list[type[Method]] = [
    *(FedSimCLR, FedMoCo, FedBYOL, FedProtoCL, FedU, FedEMA, FedCA, MoonUnsup),
    *(FedCL, FLSimCLR, FLSimCLRv2, FCL),
    *(FedAvg, FedAvgFew, FLPseudoLabel, FLUDA, DSFL, FLFMGAN, FedMatch, FedMatchServer),
]
METHODS = {method.name: method for method in _BUILT_IN}
SPEEDRUNS: dict[str, type[Method]] = {method.name: method for method in (Speedrun, SpeedrunFedCL)}


def find(method: str | type[Method]) -> type[Method]:
    """The class for a name, for `file.py:Class`, or for either with `+fedx`. A class is returned as it is."""
    if isinstance(method, type) and issubclass(method, Method):
        if method.__abstractmethods__:
            raise ValueError(f"{method.__name__} must define {', '.join(sorted(method.__abstractmethods__))}.")
        return method
    if not isinstance(method, str):
        raise ValueError(f"A method is a name or a subclass of fk.SelfSupervised (not an instance), not {method!r}.")
    if method.lower().endswith("+fedx"):
        return with_fedx(find(method[: -len("+fedx")]))
    if ".py:" in method:
        file, _, name = method.rpartition(":")
        defined = _definitions(Path(file).expanduser())
        if name not in defined:
            raise unknown_name(f"class in {file}", name, [key for key in defined if not key.startswith("_")])
        return find(defined[name])
    if method.lower() == "fedx":
        raise ValueError("FedX is added to another method. Did you mean 'fedsimclr+fedx'?")
    named = METHODS | SPEEDRUNS
    if method.lower() not in named:
        with_suffix = [f"{name}+fedx" for name, known in METHODS.items() if not known.labels_at and "+" in method]
        raise unknown_name("method", method, [*named, *with_suffix])
    return named[method.lower()]


def _definitions(file: Path) -> dict[str, Any]:
    """Run a user's file. It does not stay imported, so its classes go to workers by value, like a cell's."""
    code = compile(file.read_bytes(), file, "exec")  # not imported: a cached .pyc can miss a quick edit
    module = sys.modules["__user_method__"] = ModuleType("__user_method__")
    module.__file__ = str(file)
    sys.path.insert(0, str(file.parent))  # as Python does for a script, so that it can import its neighbours
    try:
        exec(code, vars(module))
    finally:
        sys.path.remove(str(file.parent))
        del sys.modules[module.__name__]
    return vars(module)


def name_of(method: type[Method]) -> str:
    """A user's subclass goes by its own name, not by its parent's."""
    return vars(method).get("name", method.__name__)
