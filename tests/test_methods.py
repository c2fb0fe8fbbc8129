"""What must hold for every method."""

import dataclasses
import json
import os
from pathlib import Path

import pytest
import torch
from small import EVERY_METHOD, SELF_SUPERVISED, assert_identical, quiet, sample, set_up, smoke, stop_at

import fedlab_kit as fk
from fedlab_kit.runs.store import StoredCheckpoint
from fedlab_kit.tensors import size_in_bytes

CANARIES = Path(__file__).with_name("canaries.json")


@pytest.mark.parametrize("name", EVERY_METHOD)
def test_a_resumed_run_and_one_in_another_order_end_with_the_same_state(name, tmp_path, monkeypatch):
    def train(checkpoint):
        method, world = set_up(name, train_images=100, label_fraction=fraction)
        return fk.federated.train(method, world.clients, checkpoint)

    def states(checkpoint):
        return {party: checkpoint.read(party) for party in ("server", "client-0", "client-1", "client-2")}

    fraction = {0.1: 0.2}.get(share := fk.scales.settings_for(name, "smoke").label_fraction, share)
    train(whole := quiet())
    with pytest.raises(KeyboardInterrupt):
        train(StoredCheckpoint(tmp_path, False, stop_at(whole.label, 2)))
    in_order = fk.federated.sample_clients
    monkeypatch.setattr(fk.federated, "sample_clients", lambda *arguments: in_order(*arguments)[::-1])
    train(resumed := StoredCheckpoint(tmp_path, False))
    assert_identical(states(resumed), states(whole))
    assert [row["bytes_sent"] for row in resumed.history] == [row["bytes_sent"] for row in whole.history]
    assert all(row["bytes_up"] > 0 for row in whole.history)


@pytest.mark.parametrize("name", [*SELF_SUPERVISED, "fedsimclr+fedx", "speedrun"])
def test_shuffling_the_labels_after_partitioning_changes_no_weight(name):
    def pretrained(shuffle):
        method, world = set_up(name, train_images=100, rounds=2)
        assert world.server.labelled is None
        assert all(client.labelled is None for client in world.clients)
        for labels in (world.train.labels, world.labelled.labels, world.test.labels) if shuffle else ():
            labels.copy_(labels[torch.randperm(len(labels), generator=torch.Generator().manual_seed(1))])
        return fk.fedcl.pretrain(world, method.settings, quiet(), type(method)).state_dict()

    assert_identical(pretrained(shuffle=True), pretrained(shuffle=False))


def test_bytes_are_the_weights_once_down_and_once_up_for_each_client():
    result = smoke(store=False)
    assert result.history["bytes_sent"].tolist() == [2 * 3 * size_in_bytes(result.network.state_dict())] * 3


@pytest.mark.parametrize("name", ["fedbyol+fedx", "fedcl", "fedavg", "fedmatch"])
def test_centralised_training_pools_the_same_images_and_sends_nothing(name):
    (_, federation), (_, pooled) = set_up(name), set_up(name, centralised=True)
    assert pooled.class_counts.tolist() == [federation.class_counts.sum(0).tolist()]
    result = smoke(f"{name}+centralised", store=False, rounds=1)
    assert result.method == f"{name}+centralised"
    assert result.history["bytes_sent"].sum() == 0


def test_every_built_in_class_with_code_has_its_own_revision():
    for method in (fk.methods.METHODS | fk.methods.SPEEDRUNS).values():
        for parent in method.__mro__[: method.__mro__.index(fk.Method)]:
            members = [value for name, value in vars(parent).items() if name != "__annotate_func__"]
            has_code = any(callable(value) or isinstance(value, dataclasses.Field) for value in members)
            assert has_code == ("revision" in vars(parent)), parent


def canary(name):
    """All of a method's stages in float64, where rounding is far smaller than any real change."""
    torch.set_default_dtype(torch.float64)  # the initial weights too: in float32, processors round them differently
    try:
        result = fk.run(name, sample(), "smoke", store=False, progress=False, precision="float64", device="cpu")
    finally:
        torch.set_default_dtype(torch.float32)
    stages = result.record["stages"]
    numbers = {
        role: [row.get("loss", 0) for row in stage["history"]] for role, stage in stages.items() if stage["history"]
    }
    numbers["weights"] = [sum(float(t.double().abs().sum()) for t in result.network.state_dict().values())]
    numbers["probabilities"] = fk.evaluate.embed(result.classifier(), sample().test.images[:1]).softmax(1)[0].tolist()
    return {"key": result.key, "numbers": numbers}


@pytest.mark.parametrize("name", EVERY_METHOD)
def test_canary(name):
    """Stored and saved results are found by key, so the same key must keep meaning the same numbers.

    If this fails, raise the revision of what you changed, then record anew with FEDLAB_RECORD_CANARIES=1.
    """
    recorded, now = json.loads(CANARIES.read_text()), canary(name)
    if os.environ.get("FEDLAB_RECORD_CANARIES") and recorded.get(name, {}).get("key") != now["key"]:
        recorded[name] = now
        CANARIES.write_text(json.dumps(recorded, indent=1, sort_keys=True) + "\n")
    assert now["key"] == recorded[name]["key"]
    for part, numbers in recorded[name]["numbers"].items():
        assert now["numbers"][part] == pytest.approx(numbers, rel=1e-7, abs=1e-7), part


def test_a_canary_notices_an_unweighted_average(monkeypatch):
    weighted_mean = fk.federated.weighted_mean
    monkeypatch.setattr(fk.methods.averaging, "weighted_mean", lambda pairs: weighted_mean((t, 1) for t, _ in pairs))
    recorded = json.loads(CANARIES.read_text())["fedsimclr"]["numbers"]["train"]
    assert canary("fedsimclr")["numbers"]["train"] != pytest.approx(recorded, rel=1e-5)
