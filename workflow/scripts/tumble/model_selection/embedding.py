"""Building each member's encoder, and embedding the shapes with it once for all folds."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
import torch

from tumble.data.cache import PointCache
from tumble.errors import TumbleError
from tumble.geometry.assemblies import generate_assemblies
from tumble.io.checkpoint_parts import join_encoders, split_encoders
from tumble.io.checkpoints import HEAD_PREFIX, Checkpoint, Preprocessing
from tumble.io.scans import RayCastScans
from tumble.methods import instant
from tumble.model_selection.embedding_store import EmbeddingStore
from tumble.model_selection.heads import MemberEmbeddings
from tumble.model_selection.members import INSTANT, PRETRAINED, SIZE, TRAINED
from tumble.model_selection.sizes import restore_sizes
from tumble.models.classifier import Encoder
from tumble.models.encoders.concatenated import build_encoder
from tumble.models.encoders.size import SizeEncoder
from tumble.runtime.device import DeviceContext
from tumble.runtime.progress import create_progress_bar
from tumble.transforms.base import Compose, Transform
from tumble.transforms.corruptions import iterate_corrupted_batches
from tumble.transforms.rotation import RegimeRotation
from tumble.transforms.stretch import RandomStretch

logger = logging.getLogger(__name__)

# Of each kind. Small data gets several views of each shape; large data one view of a sample of its shapes.
_MAX_VIEWS_PER_SHAPE = 4
_MAX_AUGMENTED_VIEWS = 3500
_MAX_LOG_STRETCH = 0.4
_BACKGROUND_COUNT = 320  # generic shapes, the negative examples for scoring unknown shapes

# From indices (k,) of views to their inputs (k, ...) and the transforms that make clouds of those.
type ViewPreparer = Callable[[np.ndarray], tuple[np.ndarray, Sequence[Transform]]]


def _load_encoder(checkpoint: Checkpoint) -> Encoder:
    encoder = build_encoder(checkpoint.architecture, checkpoint.arguments)
    encoder.load_state_dict(checkpoint.weights)
    return encoder


def _extract_learned_encoder(checkpoint: Checkpoint, instant_architecture: str) -> Checkpoint:
    """The encoders in `checkpoint`, less those that the other members provide, as one."""
    parts = [part for part in split_encoders(checkpoint) if part.architecture != SizeEncoder.architecture]
    learned_parts = [part for part in parts if part.architecture != instant_architecture]
    if not learned_parts:
        logger.warning(
            "`pretrained` holds only the untrained encoder of `instant`, so it adds nothing. "
            "A trained checkpoint, such as models/invariant/seed42.pt, would."
        )
    return join_encoders({f"part{index}": part for index, part in enumerate(learned_parts or parts)})


def _select_augmented_views(digests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shape (m,) and view number (m,) of each augmented view. View counts differ by at most one.

    Shapes take turns in the order of their `digests` (n,), so adding shapes gives no other shape a new view.
    """
    view_count = min(_MAX_VIEWS_PER_SHAPE * len(digests), _MAX_AUGMENTED_VIEWS)
    view_numbers, ranks = np.divmod(np.arange(view_count), len(digests))
    return np.argsort(digests, kind="stable")[ranks], view_numbers


@torch.no_grad()
def _embed_views(
    encoder: Encoder,
    clouds: np.ndarray,
    transforms: Sequence[Transform],
    seed: int,
    device_context: DeviceContext,
    title: str,
) -> np.ndarray:
    """Embeddings (m, D) of `clouds` (m, N, 3), each under `transforms` and then in a random pose."""
    transform = Compose([*transforms, RegimeRotation("so3")])
    embeddings = torch.empty(len(clouds), encoder.embedding_width)
    start = 0
    with create_progress_bar(title, total=len(clouds)) as progress:
        for batch in iterate_corrupted_batches(clouds, transform, seed, device_context.device):
            embeddings[start : start + len(batch)] = encoder(batch)
            start += len(batch)
            progress.update(len(batch))
    if not embeddings.isfinite().all():
        raise TumbleError(f"{title}: the encoder's output is not finite.")
    return embeddings.numpy()


def embed_member(
    member: str,
    cache: PointCache,
    seed: int,
    device_context: DeviceContext,
    source: Checkpoint | None = None,
    store: EmbeddingStore | None = None,
    scans: RayCastScans | None = None,
) -> tuple[Checkpoint, MemberEmbeddings]:
    """The encoder of `member`, as a checkpoint without a head, and its embeddings of `cache`.

    Args:
        member: One of `members.list_members`.
        cache: The shapes. No label is used.
        seed: Of the poses and the augmentation, which are the same for all members.
        device_context: Where to embed, always in float32.
        source: The checkpoint that holds the encoder, for the pretrained and the trained member.
        store: The embeddings of an earlier run with this encoder and `seed`. It is updated.
        scans: They take the place of the simulated one-sided views of their shapes.
    """
    method = instant.build_method({"seed": seed, "points": cache.points.shape[1]})
    torch.manual_seed(seed)
    record = {"run": member, "seed": seed, **device_context.create_record()}
    trained_head = np.empty((0, 0), np.float32)
    if source is not None:
        if member == TRAINED:
            trained_head = np.column_stack(
                [source.weights[HEAD_PREFIX + name].numpy() for name in ("weight", "bias")]
            )
        source = _extract_learned_encoder(source, method.model.encoder_class.architecture)
        encoder = _load_encoder(source)
        arguments = source.arguments
        if member == PRETRAINED:
            record["pretrained_classes"] = source.classes
    elif member == INSTANT:
        arguments = method.model.arguments
        encoder = method.model.encoder_class(**arguments)
    else:
        assert member == SIZE, f"the member {member} needs a `source`"
        arguments = {}
        encoder = SizeEncoder()
        cache = restore_sizes(cache)
    encoder.eval().to(device_context.device)

    store = store or EmbeddingStore()

    def embed_views(noun: str, keys: list[str], prepare_views: ViewPreparer) -> np.ndarray:
        title = f"Embedding {noun} for {member}"
        return store.get_rows(
            keys,
            lambda indices: _embed_views(encoder, *prepare_views(indices), seed, device_context, title),
            noun,
        )

    digests = cache.compute_digests()
    rows = [embed_views("shapes", digests.tolist(), lambda indices: (cache.points[indices], ()))]
    shapes, view_numbers = _select_augmented_views(digests)
    view_keys = [f"{digest}:{number}" for digest, number in zip(digests[shapes], view_numbers, strict=True)]
    if member != SIZE:
        scan_digests = scans.compute_digests() if scans else {}
        keys = [f"{key}:scan:{scan_digests.get(shape)}" for key, shape in zip(view_keys, shapes, strict=True)]
        rows.append(
            embed_views(
                "simulated scans",
                keys,
                lambda indices: instant.prepare_scan_views(cache.points, shapes[indices], scans),
            )
        )
    if member != SIZE and cache.has_labels:
        keys = [f"{key}:stretch" for key in view_keys]
        transforms = [RandomStretch(_MAX_LOG_STRETCH)]
        rows.append(
            embed_views("stretched shapes", keys, lambda indices: (cache.points[shapes[indices]], transforms))
        )
    augmented_shapes = np.tile(shapes, len(rows) - 1)
    is_stretched = np.arange(len(augmented_shapes)) >= len(shapes)
    background_rows = np.empty((0, encoder.embedding_width), np.float32)
    if cache.has_labels:
        scales = np.ones(_BACKGROUND_COUNT, np.float32)
        if member == SIZE:
            scales[:] = np.quantile(cache.scales, np.linspace(0, 1, _BACKGROUND_COUNT))
        background_rows = embed_views(
            "generic shapes",
            [f"generic:{index}:{cache.points.shape[1]}:{scale}" for index, scale in enumerate(scales)],
            lambda indices: (
                generate_assemblies(indices, cache.points.shape[1]) * scales[indices, None, None],
                (),
            ),
        )
    store.save()

    preprocessing = Preprocessing(
        points=cache.points.shape[1],
        sample_seed=cache.sample_seed,
        normalisation="centred on the mean, scaled into the unit sphere",
        point_columns=None,
        use_size=False,
    )
    classes = cache.classes.tolist()
    weights = encoder.state_dict()
    checkpoint = Checkpoint(
        encoder.architecture, weights, classes, preprocessing, record, arguments=arguments
    )
    return checkpoint, MemberEmbeddings(
        np.concatenate(rows), augmented_shapes, is_stretched, background_rows, trained_head
    )
