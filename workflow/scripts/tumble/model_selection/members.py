"""The members that the recommended model is combined from. The Snakefile imports this module.

A member is a frozen encoder with a linear head of its own.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

INSTANT = "instant"
PRETRAINED = "pretrained"
TRAINED = "invariant"  # the method whose encoder is trained where data is large
SIZE = "size"

FOLD_COUNT = 5
HOLDOUT_FOLD = 0  # where data is large: the only fold that the trained encoder has not seen

# The configuration keys that affect the model or its figures.
REPORTED_SETTINGS = (
    "dataset", "source", "points", "sample_seed", "test_fraction", "point_columns", "pretrained", "use_size",
    "up_axis", "refit_on_test", "large_data_shapes", "holdout_fraction", "coverage", "test_repetitions",
    "test_seed",
)  # fmt: skip


def list_members(config: Mapping[str, Any]) -> list[str]:
    """The members that `config` allows, cheapest first but for `SIZE`. `TRAINED` also needs large data."""
    is_allowed = {
        INSTANT: True,
        PRETRAINED: config["pretrained"],
        TRAINED: TRAINED in config["methods"],
        SIZE: config["use_size"],
    }
    return [member for member, value in is_allowed.items() if value]


def list_member_folds(member: str) -> list[int]:
    """The folds on which `member` can be validated."""
    return [HOLDOUT_FOLD] if member == TRAINED else list(range(FOLD_COUNT))


def is_skipped(path: str | Path) -> bool:
    """Whether `path`, an output of a member's job, is empty because data is too small to train on."""
    return Path(path).stat().st_size == 0
