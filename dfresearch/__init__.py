"""Fast random forests, and deep forests that you can steer."""

from . import migrations  # noqa: F401  (lets stored models find their classes)
from .blend import BlendedForestClassifier, BlendedForestRegressor
from .deep.discriminative import DiscriminativeDeepForest
from .deep.gcforest import DeepForestClassifier, DeepForestRegressor
from .deep.image_forest import ImageForestClassifier
from .deep.improved import ImprovedDeepForest, TreeWeights
from .deep.neuroforest import DeepNeuroForest
from .deep.node_weights import LeafWeights, NodeWeights
from .deep.scanning import MultiGrainedScanner
from .deep.siamese import SiameseDeepForest
from .deep.small_simplices import SubsetWeights
from .deep.stacking import StackedClassifier
from .deep.transfer import TransferDeepForest
from .deep.transitions import AdaptiveRowWeights, ConfidenceScreening, Transition
from .deep.weighting import Weighting
from .forest import ForestClassifier, ForestRegressor, TreeClassifier
from .packing import pack
from .preprocessing.pairs import draw_pairs

__version__ = "0.4.0"
__all__ = [
    "AdaptiveRowWeights",
    "BlendedForestClassifier",
    "BlendedForestRegressor",
    "ConfidenceScreening",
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
    "NodeWeights",
    "SiameseDeepForest",
    "StackedClassifier",
    "SubsetWeights",
    "TransferDeepForest",
    "Transition",
    "TreeClassifier",
    "TreeWeights",
    "Weighting",
    "draw_pairs",
    "pack",
]
