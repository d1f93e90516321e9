"""The report's pictures of clips, drawn from the stored dataset and so exactly as the model saw them."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from vivit_tackle.data import augment
from vivit_tackle.data.dataset import Dataset
from vivit_tackle.data.preview import Strip, draw_strips
from vivit_tackle.study import doubts
from vivit_tackle.study.analysis import Analysis
from vivit_tackle.video.window import Window

Datasets = Mapping[Window, Dataset]

_MISTAKES_A_CLASS = 4
_ACROSS = 7


def transforms(analysis: Analysis, datasets: Datasets) -> Figure | None:
    """One frame, as each run cuts and transforms it. Before the first run of each window, it stands as it is."""
    tiles: dict[Window | str, tuple[str, augment.Frame]] = {}
    record = int(np.argmax(analysis.manifest.labels))
    for name, run in analysis.runs.items():
        window, changes = run.settings.window, run.settings.augment
        if changes.transforms and window in datasets:
            clip, middle = datasets[window][record], np.abs(np.subtract(window.picks, window.before_contact)).argmin()
            tiles.setdefault(window, ("original", clip[middle]))
            tiles[name] = "\n".join([name, *changes.transforms]), augment.transform(clip, changes, seed=0)[middle]
    if not tiles:
        return None
    rows, columns = math.ceil(len(tiles) / _ACROSS), min(len(tiles), _ACROSS)
    figure = Figure((1.6 * columns, 2.4 * rows), layout="constrained")
    for index, (caption, tile) in enumerate(tiles.values(), start=1):
        axes = figure.add_subplot(rows, columns, index, xticks=[], yticks=[], frame_on=False)
        axes.imshow(tile, interpolation="nearest")
        axes.set_xlabel(caption, fontsize=8)
    return figure


def window_around_contact(analysis: Analysis, datasets: Datasets) -> Figure:
    manifest, window = analysis.manifest, analysis.runs[analysis.featured].settings.window
    records = {manifest.target.names[label]: int(np.argmax(manifest.labels == label)) for label in (1, 0)}
    return draw_strips([_strip(f"{manifest.clips[at]}\n{name}", datasets, at, window) for name, at in records.items()])


def mistakes(analysis: Analysis, datasets: Datasets) -> Figure | None:
    """The missed risky clips that rank lowest, then the flagged safe clips that rank highest. Every seed erred."""
    run, names, strips = analysis.runs[analysis.featured], analysis.manifest.target.names, []
    wrong = doubts.mistakes(analysis.manifest, [run])
    for label, fault in ((1, "missed"), (0, "flagged")):
        for record in [record for record, clip in wrong.items() if clip.label == label][:_MISTAKES_A_CLASS]:
            caption = f"{wrong[record]}\n{names[label]}, but {fault}\nprob_risky {wrong[record].prob_risky:.2f}"
            strips.append(_strip(caption, datasets, record, run.settings.window))
    return draw_strips(strips) if strips else None


def _strip(caption: str, datasets: Datasets, record: int, window: Window) -> Strip:
    sight = datasets[window].sight(record)
    return Strip(caption, sight.clip, window, sight.track)
