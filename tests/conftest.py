"""Settings shared by all tests."""

import os
import signal
from unittest.mock import MagicMock

import matplotlib
import pytest
from sklearn.utils import Bunch

matplotlib.use("agg")  # Not through the environment, which the chapters' kernels would inherit.

# A shell starts background jobs with Ctrl-C ignored, and the tests that press it would run on.
signal.signal(signal.SIGINT, signal.default_int_handler)

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or onnxruntime would report its use to its makers.


@pytest.fixture
def shown(monkeypatch):
    """What a notebook would display: the `data` and `metadata` of each output."""
    outputs = []
    monkeypatch.setattr("IPython.get_ipython", MagicMock)
    monkeypatch.setattr(
        "IPython.display.display",
        lambda data, raw, metadata=None: outputs.append(Bunch(data=data, metadata=metadata)),
    )
    return outputs
