"""Weight sets and the solvers that minimise a loss over them. Arrays in, arrays out."""

from .sets import ConstantOddsRatio, Contaminated, PariMutuel, Simplex, WeightSet
from .solvers import frank_wolfe, solve_with_cvxpy

__all__ = [
    "ConstantOddsRatio",
    "Contaminated",
    "PariMutuel",
    "Simplex",
    "WeightSet",
    "frank_wolfe",
    "solve_with_cvxpy",
]
