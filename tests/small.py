"""Small federations and checkpoints that the tests of methods share."""

from functools import cache

import torch

import fedlab_kit as fk
from fedlab_kit.checkpoint import Checkpoint
from fedlab_kit.randomness import generator, seeded

SELF_SUPERVISED = [name for name, method in fk.methods.METHODS.items() if not method.labels_at]
IN_FEDX_TABLES = ["fedsimclr", "fedmoco", "fedbyol", "fedprotocl", "fedu", "fedema"]
EVERY_METHOD = [*fk.methods.METHODS, *fk.methods.SPEEDRUNS, *(f"{name}+fedx" for name in IN_FEDX_TABLES)]


@cache
def sample():
    return fk.data.load()


def set_up(method, scale="smoke", **changes):
    """A method's object, and the federation that it runs in."""
    method = fk.methods.find(method)
    settings = fk.scales.settings_for(method, scale, **changes)
    world = fk.scenario.build(sample(), settings, method.labels_at)
    return method(settings, world.server), world


def take_turn(method, server, client, state=None, round=1, span=(0.0, 0.5)):
    with seeded(0, round, client.number):
        turn = fk.federated.Turn(round, span, generator(0, round, client.number))
        return method.update(method.send(server, client.number, round), state or {}, client, turn)


def smoke(method="fedsimclr", data=None, **changes):
    return fk.run(method, sample() if data is None else data, "smoke", progress=False, **changes)


def quiet(watch=None):
    return Checkpoint(progress=False, watch=watch)


def stop_at(stage, step):
    """A watcher that presses the stop button."""

    def watch(label, rows):
        if (label, len(rows)) == (stage, step):
            raise KeyboardInterrupt

    return watch


def assert_identical(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def weights_of(result):
    """Every network in a result, as one flat dict."""
    networks = {"network": result.network, "classifier": result.classifier()}
    networks |= {f"client {name}": result.classifier(name) for name in result.clients["client"]}
    return {f"{role}/{name}": t for role, network in networks.items() for name, t in network.state_dict().items()}
