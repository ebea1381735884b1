"""An encoder that concatenates the embeddings of other encoders."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from tumble.errors import TumbleError
from tumble.io.checkpoint_parts import CONCATENATED
from tumble.models.classifier import Encoder
from tumble.models.registry import get_encoder_class
from tumble.transforms.normalization import scale_into_unit_sphere

SIZE_PART_NAME = "size"


def build_encoder(architecture: str, arguments: Mapping[str, Any]) -> Encoder:
    """A registered encoder with new weights. A user's network is refused, since it would import code."""
    if architecture == "network":
        raise TumbleError(
            "An encoder that was trained with `network` can't be part of another model, "
            "since a checkpoint imports no code. Give `pretrained` a checkpoint of a built-in method."
        )
    return get_encoder_class(architecture)(**arguments)


class ConcatenatedEncoder(Encoder):
    """`parts` are dicts of a `name`, an `architecture` and its `arguments`.

    With a part named `SIZE_PART_NAME`, clouds are in their files' units, and the other parts get them
    scaled into the unit sphere.
    """

    architecture = CONCATENATED
    is_rotation_invariant = True  # the head is fitted on float32 embeddings

    def __init__(self, parts: Sequence[Mapping[str, Any]]) -> None:
        super().__init__()
        encoders = [build_encoder(part["architecture"], part["arguments"]) for part in parts]
        self.parts = nn.ModuleList(encoders)
        self.part_names = [part["name"] for part in parts]
        self.part_widths = [encoder.embedding_width for encoder in encoders]
        self.embedding_width = sum(self.part_widths)

    def forward(self, clouds: Tensor) -> Tensor:
        unit_clouds = scale_into_unit_sphere(clouds) if SIZE_PART_NAME in self.part_names else clouds
        embeddings = [
            part(clouds if name == SIZE_PART_NAME else unit_clouds)
            for name, part in zip(self.part_names, self.parts, strict=True)
        ]
        return torch.cat(embeddings, 1)
