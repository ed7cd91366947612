"""A map of the rows, drawn from their proximities."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator, eigsh

from .. import checks
from ..base import Array
from .matrix import Product


def embed(forest: Any, X: Any, n_components: int = 2, *, kind: str = "gap") -> Array:
    """Place the training rows so that squared distances approximate one minus proximity.

    This is classical scaling. Except for ``"oob"`` the proximities are never formed, so memory
    grows only with rows times trees.

    Parameters
    ----------
    forest, X
        As in :func:`proximities`.
    n_components : int, default=2
        The number of coordinates, which must be less than the number of rows.
    kind : {"gap", "classic", "oob"}, default="gap"
        As in :func:`proximities`. RF-GAP is averaged with its transpose and given a diagonal
        of ones. **Classic proximities group the training classes even if the labels are
        random**, so their picture is no evidence that the classes can be predicted.

    Returns
    -------
    ndarray of shape (training rows, n_components)
        Centred coordinates, the widest first. The largest entry of each is positive.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfresearch import ForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> embed(ForestClassifier(random_state=0).fit(X, y), X).shape
    (150, 2)
    """
    product = Product(forest, X, None, kind)
    n = product.shape[0]
    k = checks.count(f"n_components, for {n} rows,", n_components, 1, n - 1)
    what = f"n_components={k} coordinates of {n} rows"
    checks.memory(40 * n * min(n, 4 * k), what, "Ask for fewer.")
    if kind == "oob":
        matrix = product.matrix()
        near = aslinearoperator(matrix + sparse.diags_array(1 - matrix.diagonal()))
    else:
        shares = sparse.diags_array(1 / np.maximum(product.asked.sum(axis=1), 1))
        near = aslinearoperator(shares @ product.asking) @ aslinearoperator(product.members)
        if kind == "gap":
            near = 0.5 * (near + near.T) + aslinearoperator(sparse.eye_array(n))

    def gram_plus_identity(v: Array) -> Array:
        # The identity moves no eigenvector, and the solver fails on a matrix of zeros.
        image = near @ (v - v.mean(axis=0))
        return (image - image.mean(axis=0)) / 2 + v

    if n <= max(100, 4 * k):
        values, vectors = np.linalg.eigh(gram_plus_identity(np.eye(n)))
    else:
        operator = LinearOperator((n, n), gram_plus_identity, dtype=np.float64)
        values, vectors = eigsh(operator, k, which="LA", v0=np.random.RandomState(0).randn(n))
    widest = np.argsort(-values)[:k]
    points = vectors[:, widest] * np.sqrt(np.maximum(values[widest] - 1, 0))
    return points * np.sign(points[abs(points).argmax(axis=0), np.arange(k)])
