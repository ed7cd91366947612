"""Our readings of the transfer slide's rivals, and the control without a forest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from scipy.optimize import approx_fprime
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC

from dfresearch_studies.shared import networks
from dfresearch_studies.shared import transfer_rivals as rivals

ROWS, LABELS = make_blobs(120, n_features=6, centers=3, cluster_std=3, random_state=0)
X, y, Z, truth = ROWS[:70], LABELS[:70], ROWS[70:], LABELS[70:]


def test_contrasts_measure_the_gaps_between_means():
    def gap(source, target):
        return np.sum((source.mean(axis=0) - target.mean(axis=0)) ** 2)

    expected = 3 * gap(X, Z)
    for c in range(3):
        expected += gap(X[y == c], Z[truth == c])
        expected -= gap(X[y == c], Z[truth != c]) + gap(X[y != c], Z[truth == c])
    vectors, weights = rivals.contrasts(y, len(Z), truth)
    assert_allclose(weights @ np.sum((vectors @ ROWS) ** 2, axis=1), expected)


def test_projection_solves_the_eigenproblem_with_its_matrices_written_out():
    vectors, weights = rivals.contrasts(y, len(Z), truth)
    M = sum(weight * np.outer(e, e) for weight, e in zip(weights, vectors, strict=True))
    loss = ROWS.T @ M @ ROWS / linalg.norm(M) + rivals.RIDGE * np.eye(6)
    values, directions = linalg.eig(loss, ROWS.T @ (np.eye(120) - 1 / 120) @ ROWS)
    expected = normalize(ROWS @ directions[:, np.argsort(values.real)[:3]])
    with_blank = np.column_stack([ROWS, np.zeros(120)])
    codes = rivals.project(with_blank, vectors, weights, 3)
    assert_allclose(codes @ codes.T, expected @ expected.T, atol=1e-8)  # Signs are arbitrary.


def test_labels_spread_as_in_scikit_learn():
    def graph(rows, _):
        links = kneighbors_graph(rows, rivals.N_LINKS).toarray()
        return np.maximum(links, links.T)

    theirs = LabelSpreading(graph, alpha=rivals.TRUST, max_iter=1000, tol=1e-10)
    ours = normalize(rivals.spread_labels(ROWS, LABELS), "l1")
    assert_allclose(ours, theirs.fit(ROWS, LABELS).label_distributions_, atol=1e-6)


def test_rows_move_up_the_density_and_onto_the_mean_of_a_single_gaussian():
    density = GaussianMixture(3, covariance_type="diag", random_state=0).fit(Z)
    slopes = [approx_fprime(x, lambda x: density.score_samples([x])[0]) for x in X]
    precision = density.predict_proba(X) @ density.precisions_
    assert_allclose(rivals.uphill(density, X) * precision, slopes, atol=1e-5)
    single = GaussianMixture(covariance_type="diag").fit(Z)
    assert_allclose(X + rivals.uphill(single, X) - Z.mean(axis=0), 0, atol=1e-9)


def test_classes_are_matched_as_by_two_scalers_and_unguessed_ones_stay():
    matched = rivals.match_classes(X, y, Z, truth % 2)
    standard = StandardScaler().fit_transform(X[y == 1])
    assert_allclose(
        matched[y == 1], StandardScaler().fit(Z[truth == 1]).inverse_transform(standard)
    )
    assert_array_equal(matched[y == 2], X[y == 2])


def test_autoencoders_gradient_agrees_with_finite_differences():
    rng = np.random.default_rng(0)
    network = networks.make_autoencoders(6, 3, rng)
    network = {name: [layer.astype(float) for layer in stack] for name, stack in network.items()}
    batch = (ROWS + rng.normal(size=ROWS.shape), ROWS, y)
    loss, slopes = networks.loss_and_slopes(network, *batch)
    for name, stack in network.items():
        for layer, slope in zip(stack, slopes[name], strict=True):
            nudge = 1e-8 * rng.normal(size=layer.shape)
            layer += nudge
            change = networks.loss_and_slopes(network, *batch)[0] - loss
            layer -= nudge
            assert_allclose(change, np.sum(slope * nudge), rtol=1e-3)


def test_autoencoders_classify_when_nothing_has_shifted(monkeypatch):
    monkeypatch.setattr(networks, "JAE_DROPOUT", 0)  # Half of 64 pixels is too few for a digit.
    images, digits = load_digits(return_X_y=True)
    source, target = (images[::2], digits[::2]), (images[1::2], digits[1::2])
    guesses = networks.jae(*source, target[0], 0)
    assert np.mean(guesses == target[1]) > SVC().fit(*source).score(*target) - 0.03


@pytest.mark.parametrize(
    "rival",
    [
        lambda *domains: rivals.attm(*domains, 0),
        lambda *domains: rivals.cdda(*domains, spread=False),
        lambda *domains: rivals.cdda(*domains, spread=True),
    ],
    ids=["attm", "cdda-a", "cdda-b"],
)
def test_projections_undo_a_shift_that_misleads_the_nearest_neighbour(rival):
    centres = 8 * np.eye(3, 120)
    rows, labels = make_blobs(1200, centers=centres, random_state=0)
    source, target = rows[:600], rows[600:] + 0.7 * (centres[1] - centres[0]) + np.eye(120)[3] * 8
    unadapted = np.mean(rivals.nearest_label(source, labels[:600], target) == labels[600:])
    assert np.mean(rival(source, labels[:600], target) == labels[600:]) > unadapted + 0.1


def test_self_trained_svm_follows_clusters_that_have_turned():
    rows, labels = make_moons(800, noise=0.07, random_state=0)
    rows -= rows.mean(axis=0)
    turned = rows[400:] @ np.array([[0.82, 0.57], [-0.57, 0.82]])
    plain = SVC(C=rivals.C).fit(rows[:400], labels[:400]).score(turned, labels[400:])
    guesses = rivals.self_trained_svm(rows[:400], labels[:400], turned, 0.95, 0)
    assert np.mean(guesses == labels[400:]) > plain + 0.05
