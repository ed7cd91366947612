"""The parts of the Siamese, transfer and image estimators that are not forests.

They are transformers, so any classifier can follow them. That tells how much the forest adds.
"""

from .domains import DomainAligner
from .images import EdgeHistograms, ImageCodes
from .pairs import PairFeatures

__all__ = ["DomainAligner", "EdgeHistograms", "ImageCodes", "PairFeatures"]
