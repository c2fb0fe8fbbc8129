import random

import numpy as np
import pytest
import torch
from small import assert_identical, quiet, sample, set_up, smoke, take_turn

import fedlab_kit as fk
from fedlab_kit.devices import mixed_precision
from fedlab_kit.federated import Update, average, sample_clients
from fedlab_kit.tensors import under
from fedlab_kit.training import Descent, augmented, draw_batches


def test_averaging_batchnorm_keeps_its_counter_an_integer():
    states = [{"mean": torch.tensor([m]), "count": torch.tensor(n)} for m, n in [(0.0, 3), (2.0, 4)]]
    mean = average(states, [1, 1])
    assert mean["mean"].item() == 1
    assert mean["count"].dtype == torch.int64
    assert mean["count"].item() in (3, 4)


@pytest.mark.parametrize("seed", range(10))
def test_averaging_agrees_with_numpy_in_any_order_and_leaves_its_input_alone(seed):
    draw = np.random.default_rng(seed)
    values = draw.normal(size=(draw.integers(1, 30), 4, 5)).astype("float32")
    sizes = draw.integers(1, 5000, len(values))
    states = [{"w": torch.tensor(value)} for value in values]
    mean = average(states, sizes)
    assert mean["w"].numpy() == pytest.approx(np.average(values, 0, sizes), abs=1e-6)
    assert_identical(mean, average(states[::-1], sizes[::-1]))
    assert_identical(states[0], average([states[0]] * 3, [1, 7, 100]))
    assert (states[0]["w"].numpy() == values[0]).all()


@pytest.mark.parametrize(
    ("states", "sizes", "message"),
    [
        ([], [], "Nothing to average"),
        ([{"w": torch.ones(2)}], [0], "Nothing to average"),
        ([{"w": torch.ones(2)}], [-1], "size"),
        ([{"w": torch.ones(2)}], [float("nan")], "size"),
        ([{"w": torch.ones(2)}], [1, 2], "longer"),
        ([{"w": torch.ones(2)}, {"w": torch.ones(1)}], [1, 1], "'w'"),
        ([{"w": torch.ones(2)}, {"w": torch.ones(2), "v": torch.ones(2)}], [1, 1], "'v'"),
    ],
)
def test_what_cannot_be_averaged_is_named(states, sizes, message):
    with pytest.raises(ValueError, match=message):
        average(states, sizes)


def test_weights_sum_to_one_over_the_sampled_clients():
    class UploadsItsNumber(fk.methods.FedSimCLR):
        def update(self, message, state, client, turn):
            return Update({"model/number": torch.tensor(float(client.number))}, {}, len(client))

    method, world = set_up(UploadsItsNumber, paper="fedcl", clients=20, participation=0.4, rounds=1)
    chosen = sample_clients(20, 0.4, 0, 1)
    assert len(set(chosen)) == 8
    expected = np.average(chosen, weights=[len(world.clients[number]) for number in chosen])
    assert fk.federated.train(method, world.clients, quiet())["model/number"].item() == pytest.approx(expected)


def test_sampling_changes_by_round_and_never_comes_up_empty():
    assert len({tuple(sample_clients(20, 0.4, 0, round)) for round in range(5)}) == 5
    assert len(sample_clients(3, 0.01, 0, 1)) == 1


def test_server_momentum_by_hand():
    method, _ = set_up("fedsimclr", server_momentum=0.5)
    server = method.start()
    weight, statistic = (next(name for name in server if name.endswith(end)) for end in ("weight", "running_mean"))
    start = server[weight]
    for _ in range(2):  # each time, the clients add 1 to everything
        moved = {name: tensor + 1 for name, tensor in method.send(server, 0, 1).items()}
        server = method.aggregate(server, [fk.federated.Upload(0, moved, 5)], None)
    torch.testing.assert_close(server[weight], start + 1 + 1.5)
    assert (server[statistic] == 2).all()


@pytest.mark.parametrize(("images", "batch", "shape"), [(100, 32, (3, 32)), (33, 32, (1, 32)), (5, 32, (1, 5))])
def test_an_epoch_has_no_repeats_and_no_batch_of_one(images, batch, shape):
    batches = draw_batches(images, batch, torch.Generator().manual_seed(0))
    assert batches.shape == shape
    assert batches.unique().numel() == batches.numel()


def test_augmented_batches_line_up_with_their_indices():
    images = sample().train.images[:5000]
    batches = draw_batches(5000, 100, draws := torch.Generator().manual_seed(0), steps=70)
    assert_identical(torch.stack(list(augmented(images, batches, fk.augment.recipe("none"), draws))), images[batches])


def test_the_cosine_falls_over_the_whole_run():
    weight = torch.nn.Parameter(torch.zeros(()))
    descent = Descent([weight], fk.Settings(optimizer="sgd", momentum=0, lr=1, schedule="cosine"), 2, span=(0.5, 1))
    for _ in range(2):
        descent.step(-weight)
    assert weight.item() == pytest.approx(0.5 + (1 + np.cos(0.75 * np.pi)) / 2)


def test_a_client_with_less_than_a_batch_trains_on_what_it_has():
    method, world = set_up("fedsimclr+fedx", clients=40, partition="unbalanced", batch_size=256)
    server, smallest = method.start(), min(world.clients, key=len)
    update = take_turn(method, server, smallest)
    assert len(smallest) == 2
    assert update.metrics["loss"] > 0
    name = next(iter(under("model", server)))
    assert not update.upload[f"model/{name}"].equal(server[f"model/{name}"])


def test_the_users_random_state_is_untouched_and_has_no_effect():
    class Noisy(fk.SelfSupervised):
        def loss(self, a, b, batch):
            return fk.losses.nt_xent(a + torch.randn_like(a) + random.random() + np.random.rand(), b)

    def states():
        return torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()

    losses = []
    for seed in (1, 2):
        torch.manual_seed(seed), random.seed(seed), np.random.seed(seed)
        before = states()
        with torch.no_grad():  # nor does the mode that the user is in
            result = smoke(Noisy, paper="fedcl", last_stage="distill", store=False)
        result.classifier(0)
        assert states() == before
        losses.append(result.history["loss"].tolist())
    assert losses[0] == losses[1]


@pytest.mark.parametrize("changes", [{"lr": 1e6}, {"lr": 1e30, "optimizer": "sgd"}])
def test_divergence_names_the_round_and_client_and_is_not_stored(changes):
    with pytest.raises(ValueError, match=r"diverged in round 1 on client 0.*lower lr"):
        smoke(**changes)
    assert not fk.runs.stored()["finished"].any()


@pytest.mark.parametrize(
    ("name", "where"), [("fine_tune_lr", "fine-tuning"), ("distill_lr", "distillation on client 0")]
)
def test_divergence_in_a_later_stage_is_named_too(name, where):
    with pytest.raises(ValueError, match=f"diverged in {where}.*{name}"):
        smoke("fedcl", store=False, **{name: 1e20})


def test_collapse_is_flagged():
    class OnlyAttracts(fk.SelfSupervised):
        def loss(self, a, b, batch):
            return -torch.cosine_similarity(a, b).mean()

    with pytest.warns(UserWarning, match="collapsed"):
        assert smoke(OnlyAttracts, local_epochs=4, lr=0.01, store=False).collapsed
    assert not smoke(local_epochs=4, lr=0.01, store=False).collapsed


@pytest.mark.parametrize(("method", "changes"), [("fedsimclr+fedx", {}), ("fedcl", {"batch_size": 4})])
def test_a_training_step_at_paper_scale(method, changes):
    """ResNet-18 and ResNet-50 at full size, on a few images."""
    few = {"train_images": 20, "test_images": 10, "clients": 2, "local_epochs": 1, "partition": "iid"}
    trainer, world = set_up(method, "paper", **few, **changes)
    assert trainer.network.encoder.features == (2048 if method == "fedcl" else 512)
    server = trainer.start()
    update = take_turn(trainer, server, world.clients[0])
    assert update.metrics["loss"].isfinite()
    assert not update.upload["model/encoder.backbone.conv1.weight"].equal(server["model/encoder.backbone.conv1.weight"])


@pytest.mark.parametrize(
    ("method", "scale", "changes"),
    [
        ("fedcl", "paper", {"model": "resnet152", "width": 3}),
        ("fcl", "paper", {}),
        *((name, "smoke", {}) for name in ("fedmoco+fedx", "fedbyol", "fedca", "moon-unsup")),
    ],
)
def test_a_turn_never_reads_a_value_or_leaves_the_device(method, scale, changes):
    """`meta` tensors have no values, so anything that would make a GPU wait raises here."""
    few = {"train_images": 40, "clients": 2, "local_epochs": 1, "device": "meta"}
    trainer, world = set_up(method, scale, **few, **changes)
    update = take_turn(trainer, trainer.start(), world.clients[0])
    assert {tensor.device.type for tensor in (update.upload | update.state).values()} == {"meta"}


@pytest.mark.parametrize("method", [*fk.methods.METHODS, "fedprotocl+fedx", "fedbyol+fedx"])
def test_every_method_trains_alike_in_bfloat16(method, monkeypatch):
    """A CPU without the instructions emulates them."""
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    few = dict(store=False, train_images=60, rounds=2, device="cpu")
    mixed, full = (smoke(method, precision=precision, **few).history["loss"] for precision in ("fastest", "auto"))
    assert mixed.tolist() != full.tolist()
    assert mixed.tolist() == pytest.approx(full.tolist(), rel=0.15)


def test_a_cpu_without_bfloat16_instructions_stays_in_float32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    with mixed_precision(fk.Settings(precision="fastest", device="cpu")):
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.float32
