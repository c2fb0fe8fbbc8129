"""Every method that the two papers compare, one file each. `METHODS` holds them by name, and `SPEEDRUNS` ours."""

from fedlab_kit.methods.averaging import Averaging, WithoutLabels, initial_encoder
from fedlab_kit.methods.fedsimclr import FedCL, FedSimCLR
from fedlab_kit.methods.fedx import FedX, with_fedx
from fedlab_kit.methods.registry import METHODS, SPEEDRUNS, find, name_of
from fedlab_kit.methods.self_supervised import Batch, SelfSupervised, copy_into, follow

__all__ = [
    "METHODS",
    "SPEEDRUNS",
    "Averaging",
    "Batch",
    "FedCL",
    "FedSimCLR",
    "FedX",
    "SelfSupervised",
    "WithoutLabels",
    "copy_into",
    "find",
    "follow",
    "initial_encoder",
    "name_of",
    "with_fedx",
]
