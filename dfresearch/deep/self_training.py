"""Guessing the labels of a target domain's rows, with forests that learn from their guesses."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..forest import Recipe, Rows
from ..preprocessing.domains import choose_view, link_neighbours
from ..trees.predict import collect_votes

N_SPREADS = 30  # How many links a vote may cross, which is enough to span a cluster.
N_RESCALINGS = 50  # The classes' factors have settled long before.
SHARPNESS = 3  # Cubing brings the totals of probabilities close to counts of winners.
LEAST_VOTE = 1e-6  # So that rescaling can raise a class for which no tree voted.

# Given guesses for all target rows and two masks, it learns from the source and the first mask's
# rows, and gives the class probabilities of the second's.
Vote = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class SelfTraining:
    """Adds the target's rows, with guessed labels, to each fold's source rows.

    `TransferDeepForest` describes the settings.
    """

    guesser: Recipe
    image_shape: tuple[int, ...] | None  # If rows may be compared by their edges.
    smooth: bool
    balance: float
    n_rounds: int

    def __call__(self, rows: Rows, rng: np.random.RandomState) -> Callable[[np.ndarray], Rows]:
        n_own = rows.X.shape[1] - rows.n_appended
        numeric = np.flatnonzero(rows.n_categories[:n_own] == 0)
        view, trust = choose_view(rows.X[:, numeric], rows.y, self.image_shape, rng)
        target = view(rows.X_target[:, numeric])
        links = link_neighbours(target)
        seen = rows
        if view.shape:  # The guesses, too, are better made from edges than from pixels.
            seen = replace(
                rows,
                X=view(rows.X[:, numeric]).astype(np.float32),
                X_target=target.astype(np.float32),
                n_categories=np.zeros(target.shape[1], np.int64),
            )

        def with_guesses(train: np.ndarray) -> Rows:
            # Guessed labels carry the source's labels, so each fold must make its own guesses.
            guesses = self._guess(seen.take(train), links, trust if self.smooth else 0.0, rng)
            return _join(rows.take(train), guesses)

        return with_guesses

    def _guess(
        self, rows: Rows, links: sparse.csr_array, trust: float, rng: np.random.RandomState
    ) -> np.ndarray:
        """Guess the labels of ``rows.X_target``; shape (target rows,)."""
        n_source, n_target = len(rows.y), len(rows.X_target)
        both = _join(rows, np.zeros(n_target, int))
        shares = np.bincount(rows.y, rows.weight, rows.n_classes) / rows.weight.sum()

        def vote(guesses: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
            both.y[n_source:] = guesses
            weight = both.weight * np.concatenate([np.ones(n_source), train])
            grown = self.guesser.grow(both.relabel(weight=weight), rng)
            return collect_votes(grown.trees, rows.X_target[test]).mean()

        return self_train(vote, links, trust, shares, self.balance, self.n_rounds, rng)


def self_train(
    vote: Vote,
    links: sparse.csr_array,
    trust: float,
    shares: np.ndarray,
    balance: float,
    n_rounds: int,
    rng: np.random.RandomState,
) -> np.ndarray:
    """Guess the labels of the linked rows, with any classifier; shape (target rows,)."""
    n_target = links.shape[0]
    votes = vote(np.zeros(n_target, int), np.zeros(n_target, bool), np.ones(n_target, bool))
    for done in range(n_rounds + 1):
        belief = _rebalance(_spread(votes, links, trust), shares, balance)
        guesses = belief.argmax(axis=1)
        if done < n_rounds:
            sure = _surest(belief, (done + 1) / n_rounds)
            # A tree repeats any label that it was trained on, so each half judges the other.
            first = rng.permutation(n_target) % 2 == 0
            for half in (first, ~first):
                votes[half] = (votes[half] + vote(guesses, sure & ~half, half)) / 2
    return guesses


def _join(rows: Rows, guesses: np.ndarray) -> Rows:
    """Add the target rows, with these labels, to the source rows."""
    y = np.concatenate([rows.y, guesses])
    weight = np.concatenate([rows.weight, np.full(len(guesses), rows.weight.mean())])
    X = np.vstack([rows.X, rows.X_target])
    return replace(rows, X=X, y=y, weight=weight, sample_weight=weight, groups=np.arange(len(y)))


def _spread(votes: np.ndarray, links: sparse.csr_array, trust: float) -> np.ndarray:
    """Mix each row's votes with its neighbours' mixtures; shape (rows, classes)."""
    mixed = votes
    for _ in range(N_SPREADS):
        mixed = (1 - trust) * votes + trust * (links @ mixed)
    return mixed


def _rebalance(votes: np.ndarray, shares: np.ndarray, firmness: float) -> np.ndarray:
    """Rescale the classes so that their totals approach ``shares``; rows sum to one."""
    sharp = (votes + LEAST_VOTE) ** SHARPNESS
    factors = np.ones(len(shares))
    for _ in range(N_RESCALINGS):
        belief = sharp * factors / (sharp @ factors)[:, None]
        factors = (factors * shares / np.maximum(belief.mean(axis=0), 1e-100)) ** firmness
    return belief


def _surest(belief: np.ndarray, share: float) -> np.ndarray:
    """Mark this share of each class's rows, those with the widest lead; shape (rows,)."""
    labels = belief.argmax(axis=1)
    ordered = np.sort(belief, axis=1)
    lead = ordered[:, -1] - ordered[:, :-1].max(axis=1, initial=0)
    sure = np.zeros(len(belief), bool)
    for label in np.unique(labels):
        own = labels == label
        sure[own] = lead[own] >= np.quantile(lead[own], 1 - share)
    return sure
