"""Groups input by size, so that memory stays flat whatever a message weighs."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

#: The pipeline runs fastest on about this much input, whose work fits the CPU's cache.
BATCH_BYTES = 64 * 1024


def batches(
    items: Iterable[T], size: Callable[[T], int], most: int = BATCH_BYTES, least: int = 1024
) -> Iterator[list[T]]:
    """Runs of items that weigh about `most` together. Even an empty item weighs `least`."""
    batch: list[T] = []
    weight = 0
    for item in items:
        batch.append(item)
        weight += max(size(item), least)
        if weight >= most:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch
