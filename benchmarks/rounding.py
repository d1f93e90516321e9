"""Times ViViT-B's pass on a CPU with float32, bfloat16 and 8-bit products, and says how far each moves a ranking.

python -m benchmarks.rounding --labels=kicks/labels.csv --videos=kicks/videos

ImageNet's ViT-B, inflated, stands in for a trained model, and a thousand random heads for its head.
"""

import contextlib
import time
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import scipy.stats
from absl import app, flags
from jaxtyping import Array

from vivit_tackle import load_model, read_labels, read_window
from vivit_tackle.athlete.sight import Sight
from vivit_tackle.classifiers.vivit import ViViTClassifier
from vivit_tackle.cli import heap
from vivit_tackle.cli.flags import define
from vivit_tackle.config.settings import Precision
from vivit_tackle.models.layers import Linear
from vivit_tackle.video.window import Window
from vivit_tackle.weights import initial

_CLIPS = 12


def _in_8_bits(layer: Linear, x: Array) -> Array:
    """With a scale for each token, and for each column of the weights."""
    rows = x.reshape(-1, x.shape[-1])
    scales = [jnp.abs(each).max(axis, keepdims=True) / 127 + 1e-12 for each, axis in ((rows, 1), (layer.kernel, 0))]
    whole = [jnp.round(each / scale).astype(jnp.int8) for each, scale in zip((rows, layer.kernel), scales, strict=True)]
    return (jnp.dot(*whole, preferred_element_type=jnp.int32) * scales[0] * scales[1]).reshape(*x.shape[:-1], -1)


def main(_: list[str]) -> None:
    rows, videos = read_labels(flags.FLAGS.labels)[-_CLIPS:], Path(flags.FLAGS.videos)
    sights = [Sight(read_window(videos / row.filename, row.contact_frame)) for row in rows]
    start = initial.from_model(load_model("google/vit-base-patch16-224"), Window())
    heads, exact = np.random.default_rng(0).standard_normal((start.architecture.width, 1000)), None
    ways: dict[str, Precision] = {"float32": "float32", "bfloat16": "auto", "8 bits": "float32"}
    print("| products | seconds a clip | error, in SDs of the clips' scores | rank correlation |\n|---|---|---|---|")
    for name, precision in ways.items():
        jax.clear_caches()
        model = ViViTClassifier(start.architecture, start.params(np.random.default_rng(0)), precision)
        with mock.patch.object(Linear, "product", _in_8_bits) if name == "8 bits" else contextlib.nullcontext():
            model.embed(sights[:1])
            began = time.perf_counter()
            scores = model.embed(sights) @ heads
        seconds, exact = (time.perf_counter() - began) / len(sights), scores if exact is None else exact
        error = np.mean((scores - exact).std(axis=0) / exact.std(axis=0))
        ranks = scipy.stats.pearsonr(*(scipy.stats.rankdata(each, axis=0) for each in (scores, exact))).statistic
        print(f"| {name} | {seconds:.2f} | {error:.3f} | {ranks.mean():.3f} |", flush=True)


if __name__ == "__main__":
    heap.keep_freed_memory()
    define(flags.FLAGS, ["labels", "videos"])
    flags.mark_flags_as_required(["labels", "videos"])
    app.run(main)
