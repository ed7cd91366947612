"""Handing a model over without a pickle: as a file that runs no code, or as ONNX."""

from .files import load, save
from .onnx import to_onnx

__all__ = ["load", "save", "to_onnx"]
