"""`frames`: PointNet in principal frames, trained on simulated scans."""

from collections.abc import Mapping
from typing import Any

from tumble.methods.method import Method
from tumble.methods.scan_training import build_scan_method
from tumble.models.classifier import ModelSpec
from tumble.models.encoders.frames import FramesEncoder


def build_method(settings: Mapping[str, Any]) -> Method:
    """The hyperparameters were chosen on held-out ModelNet40 training shapes."""
    epochs = settings["frames_epochs"]
    return build_scan_method(
        ModelSpec(FramesEncoder),
        settings,
        epochs,
        default_epochs=45,
        learning_rate=0.0025,
        label_smoothing=0.2,
    )
