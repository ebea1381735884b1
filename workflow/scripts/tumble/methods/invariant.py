"""`invariant`: a network of surface patches, trained on simulated scans."""

from collections.abc import Mapping
from typing import Any

from tumble.methods.method import Method
from tumble.methods.scan_training import build_scan_method
from tumble.models.classifier import ModelSpec
from tumble.models.encoders.invariant import InvariantEncoder


def build_method(settings: Mapping[str, Any]) -> Method:
    """The hyperparameters were chosen on held-out ModelNet40 training shapes."""
    epochs = settings["invariant_epochs"]
    return build_scan_method(
        ModelSpec(InvariantEncoder),
        settings,
        epochs,
        default_epochs=100,
        learning_rate=0.012,
        label_smoothing=0.1,
    )
