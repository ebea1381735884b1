"""The encoders that a checkpoint may name. Each is imported only when it is needed."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from tumble.errors import TumbleError

if TYPE_CHECKING:
    from tumble.models.classifier import Encoder

ENCODERS = {
    "pointnet": "tumble.models.encoders.pointnet:PointNetEncoder",
    "network": "tumble.models.encoders.user_network:UserNetworkEncoder",
    "frames-3": "tumble.models.encoders.frames:FramesEncoder",
    "instant-4": "tumble.models.encoders.instant:InstantEncoder",
    "invariant-4": "tumble.models.encoders.invariant:InvariantEncoder",
    "concatenated": "tumble.models.encoders.concatenated:ConcatenatedEncoder",
    "size": "tumble.models.encoders.size:SizeEncoder",
    "frames-2": "tumble.models.encoders.frames_v1:FramesEncoder",
    "instant-2": "tumble.models.encoders.instant_v1:InstantEncoder",
    "invariant-2": "tumble.models.encoders.invariant_v1:InvariantEncoder",
}


def get_encoder_class(architecture: str) -> "type[Encoder]":
    """The class that is registered as `architecture`."""
    if architecture not in ENCODERS:
        raise TumbleError(
            f"This tumble doesn't know the architecture {architecture!r}, only {', '.join(ENCODERS)}: "
            "upgrade it, or train again."
        )
    return resolve_name(ENCODERS[architecture])
