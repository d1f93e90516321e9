"""Writes WORKDIR/report/: one page that needs nothing else, its tables as CSV, and each figure as PNG and PDF."""

import base64
import dataclasses
import hashlib
import io
import textwrap
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from matplotlib.figure import Figure

from vivit_tackle import locks, storage
from vivit_tackle.config.settings import differing, flatten
from vivit_tackle.data.dataset import Dataset
from vivit_tackle.errors import command
from vivit_tackle.progress import log_progress
from vivit_tackle.reporting import charts, published, stills
from vivit_tackle.reporting.verdict import findings, headline, level_name
from vivit_tackle.scoring import calibration, metrics
from vivit_tackle.sheets import predictions, tables, written
from vivit_tackle.storage import PathLike, as_path
from vivit_tackle.study import taguchi
from vivit_tackle.study.analysis import Analysis, analyse
from vivit_tackle.study.results import RunResults, read_run
from vivit_tackle.study.workdir import Workdir
from vivit_tackle.tackle import Tackle

# A work folder that has a file of this name holds the demo's drills.
SYNTHETIC_MARKER = "SYNTHETIC.txt"
SYNTHETIC = "The data is synthetic: rendered stick figures. These scores say nothing of real tackles."

_CHARTS = (
    charts.heatmap,
    charts.bars,
    charts.confusion,
    charts.intervals,
    charts.learning_curve,
    charts.operating_curves,
    charts.training_curves,
)
_STILLS = (stills.transforms, stills.window_around_contact, stills.mistakes)
_DOUBTS = ("clip_filename", "contact_frame", "row", "label", "score", "prob_risky", "pred_label")


@dataclasses.dataclass(frozen=True)
class Report:
    page: Path
    headline: str
    findings: list[str]
    runs: dict[str, RunResults] = dataclasses.field(repr=False)
    check_again: list[Tackle] = dataclasses.field(repr=False)  # every run goes against their labels

    def __str__(self) -> str:
        points = (textwrap.fill(each, 100, initial_indent="- ", subsequent_indent="  ") for each in self.findings)
        return "\n".join([self.headline, *points, "", f"The report is {self.page}"])


@log_progress("report")
def report(workdir: PathLike) -> Report:
    """Reports on the trials of a work folder that are finished."""
    work = Workdir(as_path(workdir))
    manifest, folder = work.manifest(), work.root / "report"
    with locks.hold_part(work.root, "report"):
        analysis = analyse(manifest, {name: read_run(work, manifest, run) for name, run in work.runs().items()})
        found = Report(
            folder / "index.html", headline(analysis), findings(analysis), analysis.runs, analysis.check_again
        )
        storage.remove_partial(folder)
        pictures = {name: _save(figure, folder / name) for name, figure in _figures(work, analysis).items()}
        _write_summary(folder / "summary.csv", analysis)
        predictions.write(folder / "check_again.csv", _DOUBTS, analysis.check_again, for_excel=True)
        if analysis.anova:
            source = taguchi.best_levels_config(analysis.anova, analysis.runs["run_01"].settings)
            written.write(folder / "best_levels.py", source.encode())
        remark = SYNTHETIC if (work.root / SYNTHETIC_MARKER).exists() else ""
        page = written.write(found.page, _page(analysis, found, pictures, remark).encode(errors="replace"))
    return dataclasses.replace(found, page=page)


def _write_summary(path: Path, analysis: Analysis) -> None:
    figures = ("mean", "sd", *["seed_sd"] * analysis.has_repeats)
    rows = [
        (run, protocol, metric, *(getattr(summary, name) for name in figures))
        for run, protocols in analysis.summaries.items()
        for protocol, summaries in protocols.items()
        for metric, summary in summaries.items()
    ]
    written.write(path, tables.encode(("run", "protocol", "metric", *figures), rows))


def _figures(workdir: Workdir, analysis: Analysis) -> dict[str, Figure | None]:
    """Every figure by name. One that this study has nothing for is None."""
    figures: dict[str, Figure | None] = dict.fromkeys(draw.__name__ for draw in (*_CHARTS, *_STILLS))
    figures["main_effects"] = charts.main_effects(analysis.anova) if analysis.anova else None
    if analysis.summaries:
        figures |= {draw.__name__: draw(analysis) for draw in _CHARTS}
        datasets = _datasets(workdir, analysis)
        if analysis.runs[analysis.featured].settings.window in datasets:
            figures |= {draw.__name__: draw(analysis, datasets) for draw in _STILLS}
    return figures


def _datasets(workdir: Workdir, analysis: Analysis) -> stills.Datasets:
    """What the trials saw. Results are often copied home without their gigabytes of frames."""
    found = {}
    for window in {run.settings.window for run in analysis.runs.values()}:
        data = analysis.manifest, window
        if stored := next(filter(Path.exists, (*workdir.stale_datasets(*data), workdir.dataset_folder(*data))), None):
            found[window] = Dataset(stored, window.follows)
    return found


def _save(figure: Figure | None, stem: Path) -> str | None:
    """Writes a figure, or removes an earlier report's, and gives it as an address that holds the picture."""
    for path in (stem.with_suffix(".pdf"), stem.with_suffix(".png")):
        if figure is None:
            written.remove(path)
            continue
        picture = io.BytesIO()
        figure.savefig(picture, format=path.suffix[1:], dpi=130, bbox_inches="tight")
        written.write(path, picture.getvalue())
    return f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}" if figure else None


def _page(analysis: Analysis, found: Report, pictures: dict[str, str | None], remark: str) -> str:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    results = [result for run in analysis.runs.values() for result in run.results.values()]
    content = repr([(clip.digest, clip.contact_frame, clip.label) for clip in analysis.manifest.clips])
    shared, varying = _settings(analysis)
    return pages.get_template("page.html").render(
        analysis=analysis,
        manifest=analysis.manifest,
        verdict=found,
        remark=remark,
        pictures=pictures,
        titles=metrics.titles(analysis.manifest.target),
        names=analysis.manifest.target.names,
        level_name=level_name,
        published=published if analysis.manifest.is_as_published else None,
        uses={run: _use(analysis, run) for run in analysis.summaries},
        best_levels=command("train", config="WORKDIR/report/best_levels.py"),
        shared=shared,
        varying=varying,
        devices=sorted({f"{result.device}, {result.precision}" for result in results}),
        versions=sorted({f"{name} {version}" for result in results for name, version in result.versions.items()}),
        data_digest=hashlib.sha256(content.encode()).hexdigest(),
    )


def _use(analysis: Analysis, run: str) -> tuple[float, float, calibration.Calibration]:
    pooled = analysis.pooled(run)
    return *analysis.shares_to_watch(run), calibration.calibration(pooled.labels, pooled.prob_risky)


def _settings(analysis: Analysis) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The settings that all the runs share, and by run those that differ."""
    flat = {
        name: flatten(msgspec.to_builtins(run.settings)) | {"init_digest": run.init_digest[:16]}
        for name, run in analysis.runs.items()
    }
    unlike = differing(flat.values())
    shared = {key: value for key, value in next(iter(flat.values()), {}).items() if key not in unlike}
    return shared, {name: {key: run[key] for key in run if key in unlike - {"name"}} for name, run in flat.items()}
