"""The report's charts of scores."""

import itertools
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.metrics import confusion_matrix, precision_recall_curve

from vivit_tackle.reporting import published
from vivit_tackle.reporting.verdict import level_name
from vivit_tackle.scoring import calibration, comparison, metrics
from vivit_tackle.scoring.protocol import Epoch
from vivit_tackle.study.analysis import PROTOCOLS, Analysis
from vivit_tackle.study.taguchi import Anova

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9")
_GREY, _ACCENT = "#777777", "#d55e00"
_PROTOCOL_TITLES = {"held_out": "Held out", "as_published": "As published"}


def _panels(rows: int, columns: int, width: float, height: float, **options: bool) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, height), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, **options).flat)  # type: ignore[call-overload]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _label(analysis: Analysis, run: str) -> str:
    return f"{run} (unfinished)" if analysis.runs[run].missing else run


def _metric_titles(analysis: Analysis) -> list[str]:
    titles = metrics.titles(analysis.manifest.target).values()
    return ["\n".join(textwrap.fill(word, 9) for word in title.split()) for title in titles]


def heatmap(analysis: Analysis) -> Figure:
    runs = list(analysis.summaries)
    figure, panels = _panels(1, 2, 12.5, 1.5 + 0.32 * len(runs), sharey=True)
    complete = np.isin(runs, analysis.compared)
    tables = [
        np.array([[each.mean for each in analysis.summaries[run][protocol].values()] for run in runs])
        for protocol in PROTOCOLS
    ]
    low, high = np.min(tables), np.max(tables) + 1e-9
    for axes, protocol, table in zip(panels, PROTOCOLS, tables, strict=True):
        axes.imshow(table, cmap="Blues", vmin=low - 0.1 * (high - low), vmax=high + 0.8 * (high - low), aspect="auto")
        for (row, column), value in np.ndenumerate(table):
            axes.text(column, row, f"{value:.3f}", ha="center", va="center", fontsize=9)
            if complete[row] and np.isclose(value, table[complete, column].max()):
                axes.add_patch(Rectangle((column - 0.46, row - 0.44), 0.92, 0.88, fill=False, linewidth=1.6))
        axes.set_xticks(range(table.shape[1]), _metric_titles(analysis), fontsize=9)
        axes.set_yticks(range(len(runs)), [_label(analysis, run) for run in runs])
        axes.set(title=_PROTOCOL_TITLES[protocol], frame_on=False)
        axes.tick_params(length=0)
    return figure


def bars(analysis: Analysis) -> Figure:
    figure, panels = _panels(2, 1, 13, 6.5, sharex=True)
    ticks = np.arange(len(metrics.TITLES))
    with_c3d = analysis.manifest.is_as_published
    width = 0.84 / (len(analysis.chosen) + with_c3d)
    for axes, protocol in zip(panels, PROTOCOLS, strict=True):
        for index, run in enumerate(analysis.chosen):
            scores = analysis.summaries[run][protocol].values()
            heights, errors = [each.mean for each in scores], [each.sd or 0 for each in scores]
            drawn = axes.bar(
                ticks + index * width, heights, width, yerr=errors, color=_COLOURS[index], label=_label(analysis, run)
            )
            axes.bar_label(drawn, fmt="%.2f", fontsize=7, padding=1)
        if with_c3d and protocol == "as_published":
            at = ticks[: len(published.METRICS)] + len(analysis.chosen) * width
            drawn = axes.bar(at, published.SCORES["C3D"], width, color=_GREY, label="C3D, published on its own tackles")
            axes.bar_label(drawn, fmt="%.2f", fontsize=7, padding=1)
        axes.set(
            ylabel=_PROTOCOL_TITLES[protocol], yticks=np.linspace(0, 1, 6), ylim=(0, max(1.08, axes.get_ylim()[1]))
        )
    panels[1].set_xticks(ticks + (len(analysis.chosen) - 1) * width / 2, _metric_titles(analysis))
    figure.legend(*panels[1].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    return figure


def confusion(analysis: Analysis) -> Figure:
    runs = [analysis.featured, *[run for run in analysis.baselines if run != analysis.featured][:1]]
    names = analysis.manifest.target.names
    figure, panels = _panels(1, len(runs), 3.8 * len(runs), 3.4)
    for axes, run in zip(panels, runs, strict=True):
        pooled = analysis.pooled(run)
        counts = confusion_matrix(pooled.labels, pooled.flagged.astype(int), labels=[0, 1])
        shares = counts / counts.sum(axis=1, keepdims=True)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), share in np.ndenumerate(shares):
            text = f"{share:.0%}\n({counts[row, column]})"
            axes.text(column, row, text, ha="center", va="center", color="white" if share > 0.6 else "black")
        axes.set(xticks=[0, 1], yticks=[0, 1], xticklabels=names, yticklabels=names)
        axes.set(title=_label(analysis, run), xlabel="Predicted", ylabel="Labelled")
    return figure


def intervals(analysis: Analysis) -> Figure:
    runs = sorted(analysis.summaries, key=lambda run: analysis.held_out(run).mean)
    references = (analysis.baselines[:3] or [analysis.featured]) if analysis.differences else []
    figure, panels = _panels(1, 1 + len(references), 11, 1.4 + 0.28 * len(runs), sharey=True)
    for row, run in enumerate(runs):
        panels[0].plot(analysis.interval(run), [row, row], color=_COLOURS[0])
        panels[0].plot(analysis.held_out(run).mean, row, "o", color=_COLOURS[0])
        if len(seeds := analysis.runs[run].by_seed(comparison.COMPARED_ON)) > 1:
            panels[0].plot(seeds, [row] * len(seeds), "|", color="black", markersize=10)
    panels[0].set(xlabel="Held-out macro-F1", ylim=(-0.7, len(runs) - 0.3))
    panels[0].set_yticks(range(len(runs)), [_label(analysis, run) for run in runs])
    for axes, reference in zip(panels[1:], references, strict=True):
        axes.axvline(0, color=_GREY, linewidth=1)
        axes.set_xlabel(f"Gain over {reference}")
        for row, run in enumerate(runs):
            if each := comparison.gains_of(run, analysis.differences).get(reference):
                colour = _ACCENT if each.is_clear else _GREY
                axes.plot(each.interval, [row, row], color=colour)
                axes.plot(each.gain, row, "o", color=colour)
    return figure


def learning_curve(analysis: Analysis) -> Figure | None:
    if not analysis.learning_curves:
        return None
    figure, panels = _panels(1, 2, 10, 3.8)
    for axes, metric in zip(panels, ("roc_auc", comparison.COMPARED_ON), strict=True):
        for curve, colour in zip(analysis.learning_curves, itertools.cycle(_COLOURS)):
            clips, scores = list(curve.values()), [analysis.held_out(run, metric) for run in curve]
            axes.plot(clips, [each.mean for each in scores], "o-", color=colour, label=list(curve)[-1])
            axes.fill_between(clips, *np.transpose([each.interval for each in scores]), color=colour, alpha=0.15, lw=0)
        axes.axhline(0.5, color=_GREY, linestyle=":")
        ticks = sorted({clips for curve in analysis.learning_curves for clips in curve.values()})
        axes.set(xscale="log", xlabel="Training clips", ylabel=f"Held-out {metrics.TITLES[metric]}")
        axes.set_xticks(ticks, list(map(str, ticks)))
        axes.minorticks_off()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    return figure


def main_effects(anova: Anova) -> Figure:
    figure, panels = _panels(1, len(anova.effects), 10, 3, sharey=True)
    for axes, effect in zip(panels, anova.effects, strict=True):
        axes.axhline(anova.grand_mean, color=_GREY, linewidth=1, linestyle=":")
        runs_a_level = (anova.error_freedom + 1 + sum(each.freedom for each in anova.effects)) / len(effect.means)
        error = np.sqrt(anova.error_sum_of_squares / anova.error_freedom / runs_a_level)
        levels = [level_name(level) for level in effect.means]
        axes.errorbar(
            levels, list(effect.means.values()), error, fmt="o", color=_ACCENT if effect.is_clear else _COLOURS[0]
        )
        axes.set(title=effect.factor, xmargin=0.3)
    panels[0].set_ylabel("Mean held-out macro-F1")
    return figure


def operating_curves(analysis: Analysis) -> Figure:
    figure, (trade, reliability, effort) = _panels(1, 3, 11, 4)
    risky, titles = analysis.manifest.target.flagged, metrics.titles(analysis.manifest.target)
    for run, colour in zip(analysis.chosen, _COLOURS, strict=False):
        pooled = analysis.pooled(run)
        precision, recall, _ = precision_recall_curve(pooled.labels, pooled.rank)
        trade.step(recall[:-1], precision[:-1], where="post", color=colour, label=_label(analysis, run))
        bins = calibration.calibration(pooled.labels, pooled.prob_risky)
        reliability.plot(bins.predicted, bins.observed, "o-", color=colour, markersize=4)
        effort.plot(*calibration.workload(pooled.labels, pooled.rank), color=colour)
    trade.axhline(analysis.pooled(analysis.featured).labels.mean(), color=_GREY, linestyle=":")
    trade.set(title="Precision against recall", xlabel=titles["risky_recall"], ylabel=titles["risky_precision"])
    reliability.set(title="Calibration", xlabel="Mean prob_risky of a bin", ylabel=f"Share that is {risky}")
    effort.set(title="A coach's work", xlabel="Clips watched", ylabel=f"{risky.capitalize()} clips seen")
    for axes in (reliability, effort):
        axes.plot([0, 1], [0, 1], color=_GREY, linestyle=":")
    for axes in (trade, reliability, effort):
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (effort.xaxis, effort.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    return figure


def training_curves(analysis: Analysis) -> Figure | None:
    if not any(analysis.runs[run].settings.has_epochs for run in analysis.chosen):
        return None
    curves: dict[str, Callable[[Epoch], Any]] = {
        "Training loss": lambda epoch: np.mean(epoch.losses),
        "Validation loss": lambda epoch: epoch.validation_loss,
        "Validation macro-F1 at 0.5": lambda epoch: epoch.validation_metrics["macro_f1"],
    }
    figure, panels = _panels(1, len(curves), 11, 3.6)
    for axes, (title, value_of) in zip(panels, curves.items(), strict=True):
        for run, colour in zip(analysis.chosen, _COLOURS, strict=False):
            for fold, epochs in analysis.runs[run].curves.items() if analysis.runs[run].settings.has_epochs else ():
                values, saved = list(map(value_of, epochs)), analysis.runs[run].results[fold].epoch
                axes.plot(
                    range(1, len(values) + 1), values, color=colour, linewidth=1, alpha=0.7, label=_label(analysis, run)
                )
                axes.plot(saved, values[saved - 1], "o", color=colour, markersize=4)
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    lines = dict(zip(*panels[0].get_legend_handles_labels()[::-1], strict=True))
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=5, frameon=False)
    return figure
