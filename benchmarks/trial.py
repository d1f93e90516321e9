"""One trial to time, from the flags of `vivit-tackle train`."""

from typing import Any

from absl import flags

from vivit_tackle.cli.flags import define, keywords
from vivit_tackle.config.loading import load_runs
from vivit_tackle.configs import base
from vivit_tackle.label_sources import open_label_source
from vivit_tackle.study.sweep import Study
from vivit_tackle.study.workdir import Trial
from vivit_tackle.workflows import open_study

_REQUIRED = ("config", "labels", "videos", "workdir")


def define_training() -> None:
    define(flags.FLAGS, [*_REQUIRED, "splits"], base.run())
    flags.mark_flags_as_required(_REQUIRED)


def one_trial(overrides: dict[str, Any]) -> tuple[Study, Trial]:
    given = keywords(flags.FLAGS)
    runs = load_runs(given["config"], given.get("overrides", {}) | overrides)
    study = open_study(runs, open_label_source(given["labels"], given["videos"]), given["workdir"], given.get("splits"))
    study.register()
    if study.workdir.started():
        raise SystemExit("Give a --workdir in which no trial has started.")
    return study, study.trials[0]
