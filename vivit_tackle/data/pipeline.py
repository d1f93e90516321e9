"""The Grain pipeline: stored windows to batches, read and transformed while earlier steps run."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import grain
import numpy as np

from vivit_tackle.athlete.sight import Sight
from vivit_tackle.config.settings import Settings
from vivit_tackle.data import augment
from vivit_tackle.data.augment import Example
from vivit_tackle.progress import cores
from vivit_tackle.video.window import Clips

# Each thread holds a batch, which for the paper preset is 77 MB.
_MOST_THREADS = 12


def in_batches(examples: Sequence[Example], batch_size: int, shuffle_seed: int | None = None) -> list[list[Example]]:
    """Every example once. The last batch may be short."""
    if shuffle_seed is not None:
        examples = list(grain.MapDataset.source(examples).shuffle(shuffle_seed))
    return [list(examples[start : start + batch_size]) for start in range(0, len(examples), batch_size)]


@contextlib.contextmanager
def reading[T](load: Callable[[int], T], indices: range) -> Iterator[Iterator[T]]:
    """Gives `load(index)` for each index in order, worked out ahead on other threads."""
    threads = min(cores(), _MOST_THREADS)
    batches = grain.MapDataset.source(indices).map(load)
    with contextlib.closing(iter(batches.to_iter_dataset(grain.ReadOptions(threads, threads + 2)))) as stream:
        yield stream


def load_clips(
    examples: Sequence[Example], size: int, read: Callable[[int], Sight], settings: Settings, sampler: augment.Sampler
) -> Clips:
    """Reads and transforms the examples' clips, and pads them to `size` with black ones."""
    clips = np.zeros((size, *settings.window.shape), np.uint8)
    for index, example in enumerate(examples):
        clip = settings.stored_window.cut(read(example.record).clip, example.shift)
        if example.seed is not None:
            clip = augment.transform(clip, settings.augment, example.seed, sampler)
        clips[index] = clip
    return clips
