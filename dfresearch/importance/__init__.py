"""Which columns a model relies on, overall and for one row.

Gini importance is a model's own ``feature_importances_``.
"""

from .explanations import Contributions, contributions
from .permutation import importance_map, permutation_importance

__all__ = ["Contributions", "contributions", "importance_map", "permutation_importance"]
