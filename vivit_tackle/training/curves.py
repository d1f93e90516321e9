"""A trial's curves, for TensorBoard."""

from collections.abc import Sequence
from pathlib import Path

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import RecordWriter
from tensorboardX.summary import scalar

from vivit_tackle import storage
from vivit_tackle.scoring.protocol import Epoch


def write_curves(folder: Path, history: Sequence[Epoch]) -> None:
    """Writes them afresh from the history, so that a resumed trial's have no gap or repeat."""
    points: list[tuple[str, float | None, int, float]] = []
    step, seconds = 0, 0.0
    for epoch in history:
        seconds += epoch.seconds
        points += [("train/loss", loss, at, seconds) for at, loss in enumerate(epoch.losses, start=step + 1)]
        step += len(epoch.losses)
        validation = {"loss": epoch.validation_loss, **epoch.validation_metrics}
        points += [(f"validation/{name}", value, step, seconds) for name, value in validation.items()]
    # tensorboardX's SummaryWriter writes from a thread of its own, where a full disk would go unreported.
    with storage.atomically(folder / "events.out.tfevents.0") as partial:
        writer = RecordWriter(str(partial.absolute()))
        try:
            writer.write(Event(file_version="brain.Event:2").SerializeToString())
            for tag, value, at, when in points:
                writer.write(Event(summary=scalar(tag, value), step=at, wall_time=when).SerializeToString())
        finally:
            writer.close()
