"""The file of ray-cast scans."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tumble.io.storage import load_arrays, save_arrays

FORMAT_VERSION = 1


@dataclass(frozen=True)
class RayCastScans:
    """K scans of each of the m training shapes that are meshes. m is 0 if there are none."""

    indices: np.ndarray  # (m,) into the point cache, rising
    points: np.ndarray  # (m, K, N, 3) float16, each scan centred and in the unit sphere

    def select_shapes(self, cache_indices: np.ndarray) -> "RayCastScans":
        """The scans of the shapes `cache_indices` (k,), with positions in that array as their `indices`."""
        positions = np.flatnonzero(np.isin(cache_indices, self.indices))
        return RayCastScans(positions, self.points[np.searchsorted(self.indices, cache_indices[positions])])

    def compute_digests(self) -> dict[int, str]:
        """A digest of each shape's scans, by its index."""
        digests = [hashlib.sha256(scans.tobytes()).hexdigest()[:16] for scans in self.points]
        return dict(zip(self.indices.tolist(), digests, strict=True))

    def stack_with_clouds(self, clouds: np.ndarray) -> np.ndarray:
        """Views (n, 1 + K, N, 3): each of the cache's `clouds` (n, N, 3), then its scans or else copies."""
        views = np.repeat(clouds[:, None], 1 + self.points.shape[1], axis=1)
        views[self.indices, 1:] = self.points
        return views

    def save(self, path: str | Path) -> None:
        save_arrays(path, FORMAT_VERSION, **vars(self))

    @classmethod
    def load(cls, path: str | Path) -> "RayCastScans":
        return cls(**load_arrays(path, FORMAT_VERSION))
