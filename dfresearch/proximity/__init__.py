"""How alike a forest finds two rows, and its uses: imputing, outliers, maps and intervals."""

from .embedding import embed
from .imputation import ProximityImputer
from .intervals import quantiles
from .matrix import proximities
from .outliers import outlier_scores

__all__ = ["ProximityImputer", "embed", "outlier_scores", "proximities", "quantiles"]
