"""Guessing the labels of a target domain's rows, with forests that learn from their guesses."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..forest import ForestClassifier
from ..trees._columns import to_columns
from ._domains import Shape, link_neighbours, views
from ._folds import Rows


def choose_view(
    rows: Rows, numeric: np.ndarray, shape: Shape | None, rng: np.random.RandomState
) -> tuple[Rows, sparse.csr_array, float]:
    """Give the rows for self-training, the target's links, and how far to trust links."""
    name, trust = "values", 0.0
    if len(numeric) and len(rows.y) > 1:
        some = rng.permutation(len(rows.y))[:2000]
        scores = {
            name: _agreement(link_neighbours(Z), rows.y[some])
            for name, Z in views(rows.X[np.ix_(some, numeric)], shape)
        }
        # Invariance is worth more across domains than within one, so it wins close contests.
        name, trust = next(s for s in scores.items() if s[1] >= max(scores.values()) - 0.05)

    def view(X: np.ndarray) -> np.ndarray:
        return next(Z for key, Z in views(X[:, numeric], shape) if key == name)

    target = view(rows.X_other)
    if "edges" in name:
        X, X_other = view(rows.X).astype(np.float32), target.astype(np.float32)
        rows = replace(rows, X=X, X_other=X_other)
    return rows, link_neighbours(target), trust


@dataclass(frozen=True, eq=False)
class SelfTraining:
    """The settings of the rounds; `TransferDeepForest` describes them."""

    forest: ForestClassifier
    n_categories: np.ndarray  # (columns,)
    links: sparse.csr_array  # (target rows, target rows)
    trust: float
    balance: float
    n_rounds: int

    def __call__(self, rows: Rows, rng: np.random.RandomState) -> np.ndarray:
        """Guess the labels of ``rows.X_other``; shape (target rows,)."""
        n_source, n_target, n_rounds = len(rows.y), len(rows.X_other), self.n_rounds
        both = join(rows, np.zeros(n_target, int))
        # Edges have replaced the columns of images, which have no categories.
        numeric = np.zeros(both.X.shape[1], np.int64)
        columns = to_columns(both.X, self.n_categories if self.n_categories.any() else numeric)
        shares = np.bincount(rows.y, rows.weight, rows.n_classes) / rows.weight.sum()

        def vote(taught: np.ndarray, asked: np.ndarray) -> np.ndarray:
            weight = both.weight * np.concatenate([np.ones(n_source), taught])
            trees = self.forest._grow(columns, both.y, weight, rows.n_classes, rng, lambda _: 0)[0]
            return trees.votes(rows.X_other[asked]).mean()

        votes = vote(np.zeros(n_target), np.ones(n_target, bool))
        for done in range(n_rounds + 1):
            belief = _rebalance(_spread(votes, self.links, self.trust), shares, self.balance)
            both.y[n_source:] = belief.argmax(axis=1)
            if done < n_rounds:
                sure = _surest(belief, (done + 1) / n_rounds)
                # A tree repeats any label that it was taught, so each half judges the other.
                first = rng.permutation(n_target) % 2 == 0
                for half in (first, ~first):
                    votes[half] = (votes[half] + vote(sure & ~half, half)) / 2
        return both.y[n_source:]


def join(rows: Rows, guesses: np.ndarray) -> Rows:
    """Add the target rows, with these labels, to the source rows; all in one fold."""
    y = np.concatenate([rows.y, guesses])
    weight = np.concatenate([rows.weight, np.full(len(guesses), rows.weight.mean())])
    X = np.vstack([rows.X, rows.X_other])
    return replace(rows, X=X, y=y, weight=weight, groups=np.arange(len(y)), folds=0 * y)


def _agreement(links: sparse.csr_array, y: np.ndarray) -> float:
    """Tell how often neighbours share a label, from 0 (as by chance) to nearly 1."""
    pairs = links.tocoo()
    same = pairs.data @ (y[pairs.row] == y[pairs.col]) / len(y)
    chance = np.sum((np.bincount(y) / len(y)) ** 2)
    return float(np.clip((same - chance) / (1 - chance + 1e-12), 0, 0.95))


def _spread(votes: np.ndarray, links: sparse.csr_array, trust: float) -> np.ndarray:
    """Mix each row's votes with its neighbours' mixtures; shape (rows, classes)."""
    mixed = votes
    for _ in range(30):
        mixed = (1 - trust) * votes + trust * (links @ mixed)
    return mixed


def _rebalance(votes: np.ndarray, shares: np.ndarray, firmness: float) -> np.ndarray:
    """Rescale the classes so that their totals approach ``shares``; rows sum to one."""
    # Cubing brings the totals of probabilities close to counts of winners.
    sharp, factors = (votes + 1e-6) ** 3, np.ones(len(shares))
    for _ in range(50):
        belief = sharp * factors / (sharp @ factors)[:, None]
        factors = (factors * shares / np.maximum(belief.mean(axis=0), 1e-100)) ** firmness
    return belief


def _surest(belief: np.ndarray, share: float) -> np.ndarray:
    """Mark this share of each class's rows, those with the widest lead; shape (rows,)."""
    labels, ordered = belief.argmax(axis=1), np.sort(belief, axis=1)
    lead = ordered[:, -1] - ordered[:, :-1].max(axis=1, initial=0)
    sure = np.zeros(len(belief), bool)
    for label in np.unique(labels):
        own = labels == label
        sure[own] = lead[own] >= np.quantile(lead[own], 1 - share)
    return sure
