"""Trains the paper's run for one epoch at full size on a dozen real clips, and scores its model.

python -m benchmarks.full_size --labels=labels.csv --videos=videos [--bucket_serves] [--config.KEY=VALUE ...]

ImageNet's ViT-B stands in for Kinetics-400: inflated to ViViT-B, written in the official file's format and in the
Hub's, and served on loopback to empty caches. The classes are made up, so the scores mean nothing.
"""

import concurrent.futures
import multiprocessing
import tempfile
from pathlib import Path

from absl import app, flags

from benchmarks import weight_hosts
from benchmarks.running import run
from vivit_tackle import read_labels
from vivit_tackle.cli.flags import define
from vivit_tackle.sheets import tables

_CLIPS = 12
_RISKY = 5  # fewer than the safe ones, so that balancing has work to do, and one for each fold
_CLASSES = 400
_IMAGE_MODEL = "google/vit-base-patch16-224"


def _write_hub_format(image_model: Path, folder: Path) -> None:
    """Inflates the image model in PyTorch, under the names that the Hub's copy has."""
    import safetensors.torch
    import torch
    import transformers

    image = safetensors.torch.load_file(image_model / "model.safetensors")
    video = {name.replace("vit.", "vivit.", 1): tensor for name, tensor in image.items()}
    kernel, positions = "vivit.embeddings.patch_embeddings.projection.weight", "vivit.embeddings.position_embeddings"
    video[kernel] = torch.stack([torch.zeros_like(video[kernel]), video[kernel]], dim=2)
    video[positions] = torch.cat([video[positions][:, :1], video[positions][:, 1:].repeat(1, 16, 1)], dim=1)
    for name in ("classifier.weight", "classifier.bias"):
        video[name] = video[name][:_CLASSES].clone()
    transformers.VivitConfig(id2label={label: f"LABEL_{label}" for label in range(_CLASSES)}).save_pretrained(folder)
    torch.save(video, folder / "pytorch_model.bin")


def _write_official_format(image_model: Path, file: Path) -> None:
    """Inflates it again with our own code, into a Scenic training state."""
    import jax
    from flax import serialization

    from vivit_tackle.models.vivit import HEAD
    from vivit_tackle.video.window import Window
    from vivit_tackle.weights import initial, sources

    image = sources.load_model(image_model)
    head = jax.tree.map(lambda tensor: tensor[..., :_CLASSES], image.members[0].params[HEAD])
    target = {**(initial.from_model(image, Window()).pretrained or {}), HEAD: head}
    file.parent.mkdir()
    file.write_bytes(serialization.msgpack_serialize({"global_step": 0, "optimizer": {"target": target}}))


def _write_weights(bucket: Path, hub: Path) -> None:
    import huggingface_hub

    from benchmarks.ours import vivit_of
    from vivit_tackle.classifiers.model import digest_of
    from vivit_tackle.models.vivit import Architecture
    from vivit_tackle.weights import sources

    for name in ("config.json", "preprocessor_config.json", "model.safetensors"):
        image_model = Path(huggingface_hub.hf_hub_download(_IMAGE_MODEL, name)).parent
    _write_official_format(image_model, bucket / "checkpoint")
    _write_hub_format(image_model, hub / sources.KINETICS_400_ON_HUB)
    official, copy = (vivit_of(source) for source in (bucket, hub / sources.KINETICS_400_ON_HUB))
    if (
        digest_of(official.params) != digest_of(copy.params)
        or not official.architecture == copy.architecture == Architecture()
    ):
        raise SystemExit("The two formats do not give the same ViViT-B.")
    print(f"Both formats give one ViViT-B, of {official.architecture.tokens + 1:,} positions.", flush=True)


def _write_sheet(labels: Path, out: Path) -> None:
    marked = [row for row in read_labels(labels) if row.contact_frame is not None]
    if len(marked) < _CLIPS:
        raise SystemExit(f"{labels} needs {_CLIPS} clips with a contact frame.")
    chosen = marked[:: len(marked) // _CLIPS][:_CLIPS]
    rows = [(row.filename, row.contact_frame, int(index < _RISKY)) for index, row in enumerate(chosen)]
    tables.write_table(out, ("clip_filename", "fpoc_frame", "label"), rows)


def main(arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _write_sheet(Path(flags.FLAGS.labels), folder / "labels.csv")
        # In a process of its own, since a command's peak memory starts at that of the process that runs it.
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(_write_weights, folder / "bucket", folder / "hub").result()

        clips = [f"--labels={folder / 'labels.csv'}", f"--videos={flags.FLAGS.videos}"]
        commands = {
            "train": [
                "--config=run_15",
                "--fold=0",
                "--config.epochs=1",
                f"--workdir={folder / 'work'}",
                *arguments[1:],
            ],
            "evaluate": [f"--checkpoint={folder / 'work' / 'run_15' / 'fold_0'}", f"--out={folder / 'scores'}"],
        }
        with weight_hosts.hosting(folder / "bucket") as bucket, weight_hosts.hosting(folder / "hub") as hub:
            bucket.fault = None if flags.FLAGS.bucket_serves else weight_hosts.refusal(403)
            environment = weight_hosts.environment(bucket, hub, folder / "caches")
            environment["JAX_COMPILATION_CACHE_DIR"] = str(folder / "caches" / "compiled")
            costs = {
                command: run(command, *clips, *more, environment=environment, quiet=False)
                for command, more in commands.items()
            }
    for command, (seconds, memory) in costs.items():
        print(f"{command}: {seconds:.0f} s, and {memory:.1f} GiB at the peak.")


if __name__ == "__main__":
    define(flags.FLAGS, ["labels", "videos"])
    flags.DEFINE_bool("bucket_serves", False, "The official file's host serves it, and does not refuse with 403.")
    flags.mark_flags_as_required(["labels", "videos"])
    app.run(main, flags_parser=lambda line: flags.FLAGS(line, known_only=True))
