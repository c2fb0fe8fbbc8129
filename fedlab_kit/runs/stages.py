"""The work of each kind of stage. A stage reads its inputs' checkpoints and fills its own."""

import platform
import time
from collections.abc import Mapping
from statistics import fmean

import torch

from fedlab_kit import __version__, evaluate, fedcl, federated, scenario
from fedlab_kit.checkpoint import Checkpoint, Row
from fedlab_kit.data import Dataset
from fedlab_kit.devices import device_of, place, uses_bfloat16
from fedlab_kit.evaluate.probes import percent_right
from fedlab_kit.methods import WithoutLabels, initial_encoder
from fedlab_kit.models import Classifier, Embedder
from fedlab_kit.runs.plan import Stage
from fedlab_kit.scenario import Scenario, Server
from fedlab_kit.settings import Settings

Checkpoints = Mapping[str, Checkpoint]  # by stage key


def perform(stage: Stage, data: Dataset, inputs: Checkpoints, checkpoint: Checkpoint) -> None:
    """Do what `checkpoint` still lacks of `stage`, and finish it with a summary."""
    started, earlier = time.perf_counter(), sum(row["seconds"] for row in checkpoint.history)
    labels_at = stage.method.labels_at if stage.kind == "train" else None
    with torch.enable_grad():
        summary = _WORK[stage.kind](stage, scenario.build(data, stage.settings, labels_at), inputs, checkpoint)
    summary["seconds"] = earlier + time.perf_counter() - started
    checkpoint.finish(summary | {"environment": environment(stage.settings)})


def environment(settings: Settings) -> Row:
    """What a bit-identical repeat needs to share."""
    device = device_of(settings)
    processor = f"{platform.system()} {platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    return {
        "fedlab_kit": __version__,
        "torch": str(torch.__version__),
        "device": device.type,
        "hardware": torch.cuda.get_device_name(device) if device.type == "cuda" else processor,
        "bfloat16": uses_bfloat16(settings),
        "threads": torch.get_num_threads(),
    }


def network_of(stage: Stage, server: Server, checkpoint: Checkpoint | None) -> Embedder | Classifier:
    """The network that a `train` or `fine_tune` stage left in its checkpoint. Without one, the initial network."""
    method = stage.method(stage.settings, server)
    if isinstance(method, WithoutLabels) and checkpoint is None:
        return method.network
    assert checkpoint is not None
    if isinstance(method, WithoutLabels) and stage.kind == "fine_tune":
        classifier = fedcl.classifier_on(method.network, server.classes, stage.settings.keep_head_layers)
        classifier.load_state_dict(checkpoint.read("classifier"))
        return classifier.eval()
    device = device_of(stage.settings)
    network = method.global_model({name: tensor.to(device) for name, tensor in checkpoint.read("server").items()})
    assert isinstance(network, Embedder | Classifier)
    return network.eval()


def students_of(stage: Stage, server: Server, inputs: Checkpoints, checkpoint: Checkpoint) -> fedcl.Students:
    """The students of a `distill` stage, with the encoder that they start from."""
    if stage.settings.student_start == "scratch":
        encoder = initial_encoder(stage.settings.of_student(), server)
        place(encoder, stage.settings)
    else:
        source = stage.inputs.get("student", stage.inputs["teacher"])
        encoder = network_of(source, server, inputs[source.key]).encoder
    return fedcl.Students(encoder, server.classes, checkpoint)


def _input(role: str, stage: Stage, world: Scenario, inputs: Checkpoints) -> Embedder | Classifier:
    return network_of(stage.inputs[role], world.server, inputs[stage.inputs[role].key])


def _initial(stage: Stage, world: Scenario) -> Embedder:
    network = network_of(stage, world.server, None)
    assert isinstance(network, Embedder)
    return network


def _train(stage: Stage, world: Scenario, inputs: Checkpoints, checkpoint: Checkpoint) -> Row:
    summary: Row = {"class_counts": world.class_counts.tolist()}
    if issubclass(stage.method, WithoutLabels):
        fedcl.pretrain(world, stage.settings, checkpoint, stage.method)
    else:
        method = stage.method(stage.settings, world.server)
        server = federated.train(
            method, world.clients, checkpoint, lambda model: {"accuracy": evaluate.accuracy(model, world.test)}
        )
        global_logits = evaluate.embed(method.global_model(server), world.test.images)
        summary["clients"] = _per_client(global_logits, world, stage.settings, method, checkpoint)
    return summary | {"accuracy": checkpoint.history[-1]["accuracy"]}


def _per_client(
    global_logits: torch.Tensor,
    world: Scenario,
    settings: Settings,
    method: federated.Method | None = None,
    checkpoint: Checkpoint | None = None,
) -> list[Row]:
    """Each client's accuracy on its own class mix, with its own model if it has one, else with the global one."""
    rows = []
    test_sets = evaluate.client_test_sets(world.test.labels, world.class_counts, settings.seed)
    for client, own in zip(world.clients, test_sets, strict=True):
        shared = percent_right(global_logits[own], world.test.labels[own])
        model = method.client_model(checkpoint.read(f"client-{client.number}")) if method and checkpoint else None
        accuracy = shared if model is None else evaluate.accuracy(model, world.test.take(own))
        rows.append({"client": client.name, "images": len(client), "global_model": shared, "accuracy": accuracy})
    return rows


def _probe(stage: Stage, world: Scenario, inputs: Checkpoints, checkpoint: Checkpoint) -> Row:
    encoder = _input("pretraining", stage, world, inputs).encoder
    accuracy, probe = evaluate.probed(encoder, world.train, world.test, stage.settings.probe)
    checkpoint.write("probe", probe.state_dict())
    return {"accuracy": accuracy}


def _fine_tune(stage: Stage, world: Scenario, inputs: Checkpoints, checkpoint: Checkpoint) -> Row:
    network = _input("pretraining", stage, world, inputs)
    assert isinstance(network, Embedder)
    logits = evaluate.embed(fedcl.fine_tune(network, world, stage.settings, checkpoint), world.test.images)
    return {
        "accuracy": checkpoint.history[-1]["accuracy"],
        "clients": _per_client(logits, world, stage.settings),
    }


def _distill(stage: Stage, world: Scenario, inputs: Checkpoints, checkpoint: Checkpoint) -> Row:
    teacher = _input("teacher", stage, world, inputs)
    assert isinstance(teacher, Classifier)
    start = students_of(stage, world.server, inputs, checkpoint).encoder
    fedcl.distill(teacher, world, stage.settings, checkpoint, start)
    return {"accuracy": fmean(row["accuracy"] for row in checkpoint.history), "clients": checkpoint.history}


def _pixels(stage: Stage, world: Scenario, inputs: Checkpoints, checkpoint: Checkpoint) -> Row:
    return {"accuracy": evaluate.pixel_floor(world.labelled, world.test, stage.settings.probe)}


def _untrained(stage: Stage, world: Scenario, inputs: Checkpoints, checkpoint: Checkpoint) -> Row:
    encoder, probe = _initial(stage, world).encoder, stage.settings.probe
    return {"accuracy": evaluate.untrained_floor(encoder, world.labelled, world.test, probe, world.train.images)}


def _labels_only(stage: Stage, world: Scenario, inputs: Checkpoints, checkpoint: Checkpoint) -> Row:
    fedcl.labels_only(_initial(stage, world), world, stage.settings, checkpoint)
    return {"accuracy": checkpoint.history[-1]["accuracy"]}


_WORK = {
    work.__name__.lstrip("_"): work
    for work in (_train, _probe, _fine_tune, _distill, _pixels, _untrained, _labels_only)
}
