import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

import fedlab_kit as fk
from fedlab_kit.evaluate.probes import PRIOR_STRENGTH


def blobs(n, seed, d=12, classes=4):
    """Overlapping classes, in correlated features of very different scales."""
    shared, generator = torch.Generator().manual_seed(0), torch.Generator().manual_seed(seed)
    centres, mixing = torch.randn(classes, d, generator=shared), torch.randn(d, d, generator=shared)
    labels = torch.randint(classes, (n,), generator=generator)
    features = (centres[labels] + 1.5 * torch.randn(n, d, generator=generator)) @ mixing
    return features * torch.logspace(-0.5, 0.5, d) + 5, labels


@pytest.mark.parametrize("n", [40, 1000])
def test_the_fast_probe_finds_scikit_learns_solution(n):
    (x, y), (test, _) = blobs(n, 1), blobs(200, 2)
    scaler = StandardScaler().fit(x)
    reference = LogisticRegression(alpha=PRIOR_STRENGTH * 12, tol=1e-8, max_iter=5000).fit(scaler.transform(x), y)
    ours = fk.evaluate.fit_probe(x, y)(test).softmax(1).detach()
    assert ours.numpy() == pytest.approx(reference.predict_proba(scaler.transform(test)), abs=0.01)


def test_the_probe_takes_probabilities_and_constant_features():
    x, y = blobs(100, 1)
    x[:, 0] = 3
    hard, soft = fk.evaluate.fit_probe(x, y), fk.evaluate.fit_probe(x, torch.eye(4)[y])
    torch.testing.assert_close(hard(x).softmax(1), soft(x).softmax(1), atol=0.01, rtol=0)
    assert fk.evaluate.fit_probe(torch.ones(10, 3), torch.arange(10) % 2)(torch.ones(1, 3)).isfinite().all()


def test_the_authors_probe_reaches_about_the_same_accuracy():
    (x, y), (test, labels) = blobs(1000, 1), blobs(1000, 2)
    adam = (fk.evaluate.fit_adam_probe(x, y)(test).argmax(1) == labels).float().mean().item() * 100
    assert adam == pytest.approx(fk.evaluate.linear_probe(x, y, test, labels), abs=5)


def test_knn_agrees_with_scikit_learn():
    (x, y), (test, labels) = blobs(300, 1), blobs(200, 2)
    expected = KNeighborsClassifier(20, metric="cosine").fit(x, y).score(test, labels)
    assert fk.evaluate.knn(x, y, test, labels) == pytest.approx(100 * expected)


def test_embedding_one_image_gives_what_it_gets_in_a_batch_and_changes_nothing():
    images = fk.data.load().test.images[:5]
    network = fk.models.Embedder(
        encoder := fk.models.encoder(shape=(1, 28, 28)), fk.models.mlp([encoder.features, 8, 4])
    )
    before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    torch.testing.assert_close(fk.evaluate.embed(network, images[:1]), fk.evaluate.embed(network, images)[:1])
    torch.testing.assert_close(network.state_dict(), before)
    assert network.training


def test_fitting_batchnorm_gives_the_statistics_of_the_data():
    images, encoder = fk.data.load().test.images[:200], fk.models.encoder(shape=(1, 28, 28))
    convolution, norm = encoder.backbone[0][0], encoder.backbone[0][-2]
    fk.evaluate.fit_batchnorm(encoder, images)
    torch.testing.assert_close(
        norm.running_mean, convolution((images / 255 - 0.5) / 0.25).mean((0, 2, 3)), atol=1e-3, rtol=0
    )


def test_each_client_is_tested_on_its_own_class_mix():
    labels = torch.tensor([0] * 900 + [1] * 90 + [2] * 10)
    mixes = torch.tensor([[0, 30, 10], [5, 0, 0], [0, 0, 0]])
    shares = [labels[own].bincount(minlength=3) / len(own) for own in fk.evaluate.client_test_sets(labels, mixes)]
    expected = torch.tensor([[0, 0.75, 0.25], [1, 0, 0], [0.9, 0.09, 0.01]])
    torch.testing.assert_close(torch.stack(shares), expected, atol=0.04, rtol=0)


def test_geometry_on_cases_worked_by_hand():
    axes = torch.eye(3)
    assert fk.evaluate.spread(torch.ones(5, 3)) == pytest.approx(0, abs=1e-6)
    assert fk.evaluate.spread(torch.cat([axes, -axes])) == pytest.approx(1)
    assert fk.evaluate.angles(axes, torch.tensor([[2.0, 0, 0], [1, 1, 0], [0, 0, -1]])).tolist() == pytest.approx(
        [0, 45, 180]
    )
    assert fk.evaluate.class_angle(axes, torch.tensor([0, 4, 7])) == pytest.approx(90)
