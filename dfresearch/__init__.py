"""Fast random forests, and deep forests that you can steer."""

from ._pack import pack
from .deep._deep_forest import DeepForestClassifier, DeepForestRegressor
from .deep._discriminative import DiscriminativeDeepForest
from .deep._draw_pairs import draw_pairs
from .deep._image_forest import ImageForestClassifier
from .deep._improved import ImprovedDeepForest
from .deep._leaf_weights import LeafWeights
from .deep._neuroforest import DeepNeuroForest
from .deep._scanning import MultiGrainedScanner
from .deep._siamese import SiameseDeepForest
from .deep._stacking import StackedClassifier
from .deep._subset_weights import SubsetWeights
from .deep._transfer import TransferDeepForest
from .deep._tree_weights import TreeWeights
from .forest import ForestClassifier, ForestRegressor, TreeClassifier

__all__ = [
    "DeepForestClassifier",
    "DeepForestRegressor",
    "DeepNeuroForest",
    "DiscriminativeDeepForest",
    "ForestClassifier",
    "ForestRegressor",
    "ImageForestClassifier",
    "ImprovedDeepForest",
    "LeafWeights",
    "MultiGrainedScanner",
    "SiameseDeepForest",
    "StackedClassifier",
    "SubsetWeights",
    "TransferDeepForest",
    "TreeClassifier",
    "TreeWeights",
    "draw_pairs",
    "pack",
]
