import pytest
import torch
import torchvision
from torch.utils.flop_counter import FlopCounterMode

import fedlab_kit as fk
from fedlab_kit.settings.groups import MODELS


def millions(model, **options):
    with torch.device("meta"):
        return sum(p.numel() for p in fk.models.encoder(model, **options).parameters()) / 1e6


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "resnet152"])
def test_resnets_have_torchvisions_weights_by_name_and_shape(name):
    with torch.device("meta"):
        ours = fk.models.encoder(name, (3, 84, 84)).backbone.state_dict()
        theirs = getattr(torchvision.models, name)().state_dict()
    del theirs["fc.weight"], theirs["fc.bias"]
    assert {key: t.shape for key, t in ours.items()} == {key: t.shape for key, t in theirs.items()}


def test_sizes_are_the_published_ones():
    assert round(millions("resnet50", width=2)) == 94  # SimCLRv2's table, without selective kernels
    assert round(millions("resnet152")) == 58
    assert millions("vgg16") == pytest.approx(14.7, abs=0.05)
    assert millions("resnet9") == pytest.approx(6.57, abs=0.01)


def test_the_stem_goes_by_image_size_unless_chosen():
    def kernel(side, **options):
        with torch.device("meta"):
            return fk.models.encoder("resnet18", (3, side, side), **options).backbone.conv1.kernel_size[0]

    assert [kernel(32), kernel(84), kernel(32, stem="imagenet"), kernel(84, stem="cifar")] == [3, 7, 7, 3]


@pytest.mark.parametrize("compact", [True, False])
@pytest.mark.parametrize("model", MODELS)
def test_every_encoder_takes_any_image_shape(model, compact):
    for shape in [(1, 28, 28), (3, 8, 8), (3, 45, 84)]:
        with torch.device("meta"):
            encoder = fk.models.encoder(model, shape, compact=compact, feature_grid=2).eval()
            assert encoder(torch.zeros(1, *shape, dtype=torch.uint8)).shape == (1, encoder.features)


def test_compact_versions_keep_their_order_and_the_largest_costs_at_most_four_times_the_smallest():
    def operations(model, width=1):
        with torch.device("meta"), FlopCounterMode(display=False) as counter:
            fk.models.encoder(model, width=width, compact=True)(torch.zeros(2, 3, 32, 32))
        return counter.get_total_flops()

    growing = [operations("resnet50"), operations("resnet50", 2), operations("resnet152", 3)]
    assert growing == sorted(set(growing))
    everything = growing + [operations(model) for model in MODELS if model != "patches"]
    assert max(everything) <= 4 * min(everything)


@pytest.mark.parametrize("layers", [1, 2, 3, 4])
def test_a_head_has_as_many_linear_layers_as_asked_and_a_classifier_can_keep_any(layers):
    encoder = fk.models.encoder()
    head = fk.models.projection_head(encoder.features, layers, width=24, embedding_size=8)
    assert sum(isinstance(module, torch.nn.Linear) for module in head.modules()) == layers
    for kept in range(layers + 1):
        classifier = fk.fedcl.classifier_on(fk.models.Embedder(encoder, head), 5, kept)
        assert classifier.linear.in_features == (encoder.features if kept == 0 else 8 if kept == layers else 24)
        assert classifier(torch.zeros(2, 3, 32, 32, dtype=torch.uint8)).shape == (2, 5)


def test_an_encoder_leaves_its_input_alone():
    images = torch.full((2, 3, 8, 8), 200.0).contiguous(memory_format=torch.channels_last)
    fk.models.encoder()(images)
    assert (images == 200).all()


@pytest.mark.parametrize(("shape", "grid"), [((3, 32, 32), 1), ((3, 32, 32), 2), ((1, 40, 24), 2), ((1, 16, 16), 3)])
def test_features_are_torchs_adaptive_average_of_the_last_map(shape, grid):
    encoder = fk.models.encoder("small", shape, feature_grid=grid).eval()
    images = torch.randint(256, (3, *shape), generator=torch.Generator().manual_seed(0))
    maps = encoder.backbone(encoder.pixels(images))
    torch.testing.assert_close(encoder(images), torch.nn.functional.adaptive_avg_pool2d(maps, grid).flatten(1))
