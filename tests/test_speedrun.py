"""The speedrun's parts against slow or independent versions, and the rules that it runs under."""

import pytest
import scipy.linalg
import torch
from sklearn.decomposition import PCA
from small import sample, set_up, smoke, take_turn

import fedlab_kit as fk
from fedlab_kit.methods import speedrun
from fedlab_kit.models import patches


def correlated(rows, columns, seed=0):
    draws = torch.Generator().manual_seed(seed)
    return (torch.randn(rows, columns, generator=draws) @ torch.randn(columns, columns, generator=draws)).double()


@pytest.mark.parametrize("shape", [(1, 9, 9), (3, 8, 13)])
def test_pooled_responses_equal_a_loop_over_the_patches(shape):
    torch.manual_seed(0)
    backbone = patches.PatchFilters(shape[0], width=0.05, grid=2).double()
    image = torch.randn(shape, dtype=torch.float64)
    height, width = shape[1] - 3, shape[2] - 3
    sums, totals = torch.zeros(2, 2, 2, 8, dtype=torch.float64), torch.zeros(2, 2, 1, dtype=torch.float64)
    for y, x in torch.cartesian_prod(torch.arange(height), torch.arange(width)).tolist():
        patch = image[:, y : y + 4, x : x + 4].permute(1, 2, 0).flatten()
        response = backbone.filters.weight @ ((patch - patch.mean()) / (patch.var(correction=0) + 0.01).sqrt())
        for row, column in [(0, 0), (0, 1), (1, 0), (1, 1)]:
            distance = (2 * (y + 0.5) / height - row - 0.5) ** 2 + (2 * (x + 0.5) / width - column - 0.5) ** 2
            weight = torch.tensor(-3 * distance, dtype=torch.float64).exp()
            sums[:, row, column] += weight * torch.stack([response - 0.4, -response - 0.4]).relu()
            totals[row, column] += weight
    torch.testing.assert_close(backbone.pooled(image[None])[0], ((sums / totals).flatten() + 1e-4).sqrt())


def test_an_images_features_do_not_depend_on_how_the_batch_is_cut(monkeypatch):
    encoder, images = fk.models.encoder("patches", (1, 28, 28), width=0.25), sample().test.images[:7]
    together = fk.evaluate.embed(encoder, images)
    monkeypatch.setattr(patches, "RESPONSES_AT_ONCE", 1)
    torch.testing.assert_close(fk.evaluate.embed(encoder, images), together)


def test_zca_is_the_inverse_square_root():
    covariance = correlated(200, 6).T.cov()
    expected = scipy.linalg.fractional_matrix_power((covariance + 0.1 * torch.eye(6)).numpy(), -0.5)
    torch.testing.assert_close(speedrun.zca(covariance), torch.from_numpy(expected), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_k_means_pulls_as_a_loop_would_and_never_raises_its_error(seed):
    points, centres = correlated(60, 5, seed), fk.losses.unit(correlated(4, 5, seed + 10))
    expected = torch.zeros_like(centres)
    for point in points:
        nearest = min(range(4), key=lambda k: point.dist(centres[k] * (centres[k] @ point)))
        expected[nearest] += point * (centres[nearest] @ point) / 60
    torch.testing.assert_close(speedrun.k_means_pull(points, centres)[0], expected)
    errors = []
    for _ in range(6):
        pull, error = speedrun.k_means_pull(points, centres)
        centres, errors = fk.losses.unit(pull + 1e-6 * centres), [*errors, round(float(error), 9)]
    assert errors == sorted(errors, reverse=True) and errors[-1] < errors[0]


def test_the_projection_solves_the_generalised_eigenproblem_and_without_views_is_pca():
    features, change = correlated(500, 12), correlated(500, 12, seed=1).T.cov()
    _, vectors = scipy.linalg.eigh(features.T.cov().numpy(), change.numpy())
    for rows, expected in [
        (speedrun.steadiest_directions(features.T.cov(), change, 4, ridge=0), vectors.T[::-1][:4].copy()),
        (speedrun.steadiest_directions(features.T.cov(), None, 4), PCA(4).fit(features.numpy()).components_.copy()),
    ]:
        cosines = torch.cosine_similarity(rows, torch.from_numpy(expected)).abs()
        torch.testing.assert_close(cosines, torch.ones_like(cosines))


@pytest.mark.parametrize("beta", [0.1, 10])
def test_averaged_moments_are_those_of_the_pooled_images_whatever_the_skew(beta):
    method, world = set_up("speedrun", beta=beta, precision="float64")
    updates = [take_turn(method, method.start(), client, round=3) for client in world.clients]
    mean = fk.federated.average([update.upload for update in updates], [update.size for update in updates])
    pooled = method.backbone.pooled(method.network.encoder.pixels(world.train.images)).detach()
    torch.testing.assert_close(mean["square"] - mean["mean"].outer(mean["mean"]), pooled.T.cov(correction=0))


def test_no_upload_grows_with_the_images_of_a_client():
    few, many = (smoke("speedrun", train_images=count, store=False).history["bytes_up"] for count in (60, 300))
    assert few.tolist() == many.tolist()


@pytest.mark.parametrize("data", ["cifar10", "fashion-mnist", "svhn-recropped"])
def test_the_recipe_keeps_fedxs_rules(data):
    method = fk.methods.find("speedrun")
    s = fk.scales.settings_for(method, method.usual_scale, data)
    assert (s.clients, s.partition, s.beta, s.participation) == (10, "dirichlet", 0.5, 1)
    assert (s.train_images, s.test_images, s.label_fraction, method.labels_at) == (None, None, 0, None)
    assert s.eval_every > s.rounds
    assert fk.models.encoder(s.model, width=s.width, feature_grid=s.feature_grid).features == 512


def test_fedcls_task_keeps_its_federation_and_its_three_stages():
    s = fk.scales.settings_for("speedrun-fedcl", "laptop", "cifar10")
    assert (s.clients, s.partition, s.delta, s.gamma, s.label_fraction) == (20, "unbalanced", 0.1, 0.9, 0.01)
    assert (s.train_images, s.test_images, s.last_stage) == (None, None, "distill")


def test_only_a_speedrun_takes_the_whole_set_unasked():
    assert [fk.runs.plan(name, sample()).scale for name in ("speedrun", "fedcl")] == ["laptop", "demo"]


def test_it_learns_from_the_bundled_sample():
    result = fk.run("speedrun", scale="demo", train_images=2000, width=0.25, store=False, progress=False)
    assert result.accuracy > result.floors["pixels"]
    assert result.history["loss"].dropna().iloc[-1] < result.history["loss"].dropna().iloc[0]


def test_blank_images_and_fewer_images_than_features_give_finite_features():
    blank = fk.data.from_arrays(torch.arange(40).byte().view(40, 1, 1, 1).repeat(1, 8, 8, 3).numpy(), [0, 1] * 20)
    with pytest.warns(UserWarning, match="collapsed"):
        assert fk.evaluate.embed(smoke("speedrun", blank).encoder, blank.test.images).isfinite().all()
    few = smoke("speedrun", train_images=20, width=1.0)
    assert fk.evaluate.embed(few.encoder, sample().test.images[:50]).isfinite().all()


def test_an_exported_program_gives_the_same_features(tmp_path):
    result, images = smoke("speedrun"), sample().test.images[:5]
    program = torch.export.load(result.export(tmp_path / "encoder.pt2")).module()
    torch.testing.assert_close(program(images), fk.evaluate.embed(result.encoder, images), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("change", [{"model": "small"}, {"rounds": 1}, {"server_momentum": 0.5}])
def test_settings_that_it_cannot_follow_are_refused(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        smoke("speedrun", **change)


def test_fedx_cannot_be_added():
    with pytest.raises(ValueError, match="'speedrun' has none"):
        smoke("speedrun+fedx")
