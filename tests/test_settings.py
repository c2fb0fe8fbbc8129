import dataclasses
import random

import numpy as np
import pytest
from small import EVERY_METHOD, sample, smoke

import fedlab_kit as fk
from fedlab_kit.settings.groups import SHARED


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(fk.runs.single, "perform", lambda *_: pytest.fail("training started"))


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"method": "fedsimclear"}, "Did you mean 'fedsimclr'"),
        ({"method": "fedmoko+fedx"}, "Did you mean 'fedmoco'"),
        ({"method": "fedmoco+fdx"}, r"Did you mean 'fedmoco\+fedx'"),
        ({"method": "fedavg+fedx"}, "self-supervised losses only"),
        ({"method": fk.SelfSupervised}, "must define loss"),
        ({"method": 3}, "A method is a name"),
        ({"data": "cifar-10x"}, "Did you mean 'cifar10'"),
        ({"scale": "lapotp"}, "Did you mean 'laptop'"),
        ({"round": 3}, "Did you mean 'rounds'"),
        ({"queue_size": 3}, "queue_size.*fedmoco"),
        ({"model": "resnet-18"}, "Did you mean 'resnet18'"),
        ({"rounds": 0}, "rounds must be a whole number at least 1"),
        ({"rounds": 2.5}, "rounds"),
        ({"rounds": "3"}, "rounds"),
        ({"rounds": True}, "rounds"),
        ({"flip": "no"}, "flip must be True or False"),
        *(({"beta": beta}, "beta must be") for beta in (0, -1, float("nan"), float("inf"))),
        ({"participation": 1.5}, "participation.*at most 1"),
        ({"label_fraction": 10}, "label_fraction.*at most 1"),
        ({"clients": 201}, "clients=201 needs at least 402 images"),
        ({"clients": 10**6}, "clients.*at most 10,000"),
        ({"batch_size": 1}, "batch_size"),
        ({"method": "fedcl", "label_fraction": 0}, "label_fraction above 0"),
        ({"method": "fedcl", "keep_head_layers": 4}, "keep_head_layers is 4"),
        ({"method": "fedavg", "last_stage": "distill"}, "needs a self-supervised method"),
        ({"method": "fedmoco", "queue_size": 0}, "queue_size"),
        ({"partition": "classes"}, "classes_per_client"),
        ({"partition": "folders"}, "one folder per client"),
        ({"device": "cuda:99"}, "'cuda:99' is not on this machine"),
        ({"model": "resnet152", "compact": False, "width": 16}, r"needs about .* GiB, and the limit here is"),
    ],
)
def test_a_bad_request_is_named_before_any_training(request_, message, no_training):
    with pytest.raises(ValueError, match=message):
        fk.run(**{"scale": "smoke"} | request_)
    assert fk.runs.stored().empty


def test_paper_scale_refuses_a_stand_in():
    card = dataclasses.replace(fk.runs.DataCard.of(sample()), name="svhn-recropped", stand_in=True)
    with pytest.raises(ValueError, match="stand-in"):
        fk.runs.plan("fedsimclr", card, "paper")


def test_only_a_magnitude_that_the_user_changed_in_vain_is_warned_of(recwarn):
    of_the_scale = fk.scales.settings_for("flsimclr", "laptop").magnitude
    fk.scales.settings_for("flsimclr", "laptop", magnitude=of_the_scale)  # as loading a stored run does
    assert not recwarn.list
    with pytest.warns(UserWarning, match="change nothing"):
        fk.scales.settings_for("flsimclr", "laptop", magnitude=of_the_scale + 1)


def test_paper_scale_holds_the_published_settings():
    fedx, fedcl = (fk.scales.settings_for(name, "paper", "cifar10").as_dict() for name in ("fedsimclr+fedx", "fedcl"))
    assert fedx.items() >= dict(model="resnet18", compact=False, rounds=100, local_epochs=10, lr=0.01).items()
    assert fedx.items() >= dict(optimizer="sgd", batch_size=64, views="shift", probe="adam", head_norm=False).items()
    assert fedcl.items() >= dict(model="resnet50", clients=20, participation=0.4, rounds=200, batch_size=256).items()
    assert fedcl.items() >= dict(temperature=0.9, num_ops=3, magnitude=19, momentum=0.5, distill_epochs=200).items()
    assert fk.scales.settings_for("fedsimclr", "paper", "svhn").views == "fedx-svhn"
    assert fk.scales.settings_for("fedsimclr", "paper", "imagenette").rounds == 50
    shown = fk.scales.differences("fedcl", "laptop")
    assert shown.loc["model"].tolist() == ["small", "resnet50", "stated"]
    assert "participation" not in shown.index


@pytest.mark.parametrize("scale", fk.scales.SCALES)
def test_every_method_has_every_scale(scale):
    keys = {fk.runs.plan(name, sample(), scale).key for name in EVERY_METHOD}
    assert len(keys) == len(EVERY_METHOD)


def another_value(name, current, draw):
    rules = SHARED[name].metadata
    if rules["choices"]:
        return draw.choice([choice for choice in rules["choices"] if choice not in (current, "folders", "classes")])
    if rules["kind"] is bool:
        return not current
    if rules["kind"] is int:
        return 9 if current is None else current + 1
    return draw.uniform(0.5, 0.99) * current if current else 0.5


@pytest.mark.parametrize("seed", range(3))
def test_changing_any_setting_that_a_run_reads_gives_a_new_key(seed):
    draw, base = random.Random(seed), fk.runs.plan("fedcl", sample(), "demo")
    for name in SHARED.keys() - {"device"}:
        changed = fk.runs.plan(
            "fedcl", sample(), "demo", **{name: another_value(name, getattr(base.settings, name), draw)}
        )
        assert changed.key != base.key, name


def test_keys_ignore_how_a_value_is_spelt_and_where_the_run_happens():
    spellings = [{"width": 2}, {"width": 2.0}, {"width": np.float32(2), "seed": np.int64(0), "device": "cpu"}]
    assert len({fk.runs.plan("fedcl", sample(), **spelling).key for spelling in spellings}) == 1


def test_stages_are_shared_exactly_when_they_read_the_same():
    def shared(first, **changes):
        a, b = (fk.runs.plan(name, sample(), **c).stages for name, c in [("fedcl", {}), (first, changes)])
        return {role for role in a if role in b and a[role].key == b[role].key}

    floors = {"pixels", "untrained", "labels_only"}
    assert shared("fedcl", distill_temperature=3) == {"train", "fine_tune", *floors}
    assert shared("fedcl", fine_tune_lr=0.5) == {"train", *floors}
    assert shared("fedcl", last_stage="probe") == {"train"}
    assert shared("fedcl", magnitude=3, rounds=1) == floors
    assert shared("fedavg-few") == floors


@pytest.mark.filterwarnings("ignore:num_ops and magnitude")
@pytest.mark.parametrize("name", ["fedcl", "fedmoco+fedx", "fluda", "fedmatch", "dsfl", "flfmgan"])
def test_a_stage_reads_no_setting_that_its_key_lacks(name):
    """Change every setting that leaves a stage's key alone, all at once. The stage must not notice."""
    draw, base = random.Random(0), fk.runs.plan(name, sample(), "smoke", rounds=1)
    given = base.settings.as_dict()
    expected = smoke(name, store=False, **given).record["stages"]
    for role, stage in base.stages.items():
        unread = {}
        for setting in SHARED.keys() - {"device", "last_stage", "keep_head_layers"}:
            change = {setting: another_value(setting, given[setting], draw)}
            if fk.runs.plan(name, sample(), "smoke", **given | change).stages[role].key == stage.key:
                unread |= change
        changed, checkpoints = fk.runs.plan(name, sample(), "smoke", **given | unread).stages[role], {}

        def perform(stage, checkpoints=checkpoints):
            for parent in stage.inputs.values():
                perform(parent)
            checkpoints[stage.key] = checkpoint = fk.runs.single.Checkpoint(progress=False)
            fk.runs.stages.perform(stage, sample(), checkpoints, checkpoint)

        perform(changed)
        found = checkpoints[changed.key]
        assert [row["loss"] for row in found.history] == [row["loss"] for row in expected[role]["history"]], role
        assert found.summary["accuracy"] == expected[role]["summary"]["accuracy"], role


def test_a_partitions_own_setting_selects_it():
    assert fk.scales.settings_for("fedcl", beta=0.1).partition == "dirichlet"
    assert fk.scales.settings_for("fedsimclr", gamma=0.8).partition == "unbalanced"
    assert fk.scales.settings_for("fedsimclr", classes_per_client=2).partition == "classes"
    assert fk.scales.settings_for("fedcl", classes_per_client=2).partition == "unbalanced"
