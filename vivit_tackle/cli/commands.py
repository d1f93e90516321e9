"""The commands. Each makes one call with its flags as keywords, and prints the result. Its docstring is its help."""

import dataclasses
import textwrap
from collections.abc import Callable
from typing import Any

import vivit_tackle
from vivit_tackle.configs import base, finder
from vivit_tackle.errors import command, refuse
from vivit_tackle.storage import PathLike, as_path

Run = Callable[..., None]

REPLACED_BY_LIBRARY = ("labels", "videos")
_TRAINING = "config labels videos workdir"
_DEVICES = "platform distributed coordinator num_processes process_id"
_FOOTAGE = "A video, or a folder of them. Its subfolders count too."


@dataclasses.dataclass(frozen=True)
class Command:
    run: Run
    required: list[str]
    optional: list[str]
    config: Callable[[], Any]  # gives the settings that --config.KEY may change
    meanings: dict[str, str]  # of the flags whose usual help does not fit


COMMANDS: dict[str, Command] = {}
EXAMPLES = {
    "demo": "--workdir=demo",
    "fit": "--labels=labels.csv --videos=videos --out=team.safetensors",
    "prepare": "--config=run_15:small --labels=labels.csv --videos=videos --workdir=out",
    "convert": "--checkpoint=out/run_15 --finder=out/finder --out=team.safetensors",
    "train": "--config=run_15:small --labels=labels.csv --videos=videos --workdir=out",
    "sweep": "--config=taguchi_l18 --labels=labels.csv --videos=videos --workdir=out",
    "report": "--workdir=out",
    "evaluate": "--checkpoint=out/run_15 --labels=new.csv --videos=new_videos --out=scores",
    "train-finder": "--labels=labels.csv --videos=videos --workdir=out",
    "locate": "--finder=team.safetensors --videos=today --out=today.csv",
    "predict": "--checkpoint=team.safetensors --videos=today --out=ranked.csv",
    "review": "--library=season --checkpoint=team.safetensors",
}


def _command(required: str, optional: str = "", settings: Any = dict, **meanings: str) -> Callable[[Run], None]:
    def register(run: Run) -> None:
        COMMANDS[run.__name__.replace("_", "-")] = Command(run, required.split(), optional.split(), settings, meanings)

    return register


def _chain() -> dict[str, Any]:
    return {**base.run(), "finder": finder.get_config()}


@_command("workdir", workdir="A new folder for the drills and the results.")
def demo(workdir: str) -> None:
    """Shows the whole product on rendered drills, with no download."""
    from vivit_tackle.demo import tour

    root = as_path(workdir)
    report, fitted, ranking = tour.run(root)
    print("", report.runs["run_15"], "", report, "", fitted.chain, f"The model is {root / tour.MODEL}", sep="\n")
    print(f"\nNew drills, in {root / 'today'}:")
    _print_ranking(ranking, root / "today", root / "ranked.csv")
    print(tour.SYNTHETIC)


@_command(
    "labels videos out",
    "library config workdir",
    _chain,
    out="The new model file, NAME.safetensors.",
    workdir="A folder for checkpoints, and for each tackle's held-out score.",
    config="run_orig:athlete (the default), or another run and preset. Change a setting with --config.KEY=VALUE, or "
    "the finder's with --config.finder.KEY=VALUE.",
)
def fit(**flags: Any) -> None:
    """Trains one model file, which finds tackles and scores them.

    It first tests the finder and the classifier together, on sessions that neither has seen.
    """
    fitted = vivit_tackle.fit(**flags)
    print(f"\n{fitted.chain}\n{textwrap.fill(str(fitted.reliability), 100)}")
    print(f"To rank new videos: {command('predict', checkpoint=flags['out'], videos='VIDEOS', out='ranked.csv')}")


@_command(_TRAINING, "library splits grow_from", base.run)
def prepare(**flags: Any) -> None:
    """Checks the labels and every clip, and builds the dataset and the folds.

    All problems are listed at once. WORKDIR/preview.png shows what the model will see.
    """
    print(f"Look at {vivit_tackle.prepare(**flags).preview} to check what the model will see.")


@_command(
    "checkpoint out",
    "finder",
    checkpoint="A run or a model. Or kinetics400, a Scenic checkpoint file or URL, or a Hub folder or id.",
    out="A new model file, NAME.safetensors, or a new model folder.",
)
def convert(**flags: Any) -> None:
    """Packs a trained run and its finder as one model file, or converts official weights."""
    model = vivit_tackle.convert(**flags)
    count = f"{len(model.members)} models of " * (len(model.members) > 1)
    print(f"Wrote {flags['out']}: {count}{model.members[0]}{', and a finder' * bool(model.finder)}.")
    if model.training and model.training.target.meaning:
        print(model.training.target.meaning)


@_command(_TRAINING, f"library splits grow_from fold profile {_DEVICES}", base.run)
def train(**flags: Any) -> None:
    """Trains and scores one run, on all its folds.

    It prepares the data when needed. After an interruption, the same command goes on from its last checkpoint.
    """
    run = vivit_tackle.train(**flags)
    from vivit_tackle.training import hosts

    if hosts.is_first() and not flags.get("profile"):
        print(f"\n{run}\nResults are in {run.folder}")


@_command(_TRAINING, f"library splits grow_from runs trial count {_DEVICES}", base.run)
def sweep(**flags: Any) -> None:
    """Runs a study, every run on every fold, and then reports on it.

    After an interruption, the same command goes on from its last checkpoint. Several processes may run it at once.
    """
    done = vivit_tackle.sweep(**flags)
    if flags.get("count"):
        print(done.trials)
    elif done.report:
        print(f"\n{done.report}")


@_command("workdir", workdir="The work folder of a train or sweep command.")
def report(workdir: str) -> None:
    """Makes the tables and figures from the trials that are finished."""
    print(vivit_tackle.report(workdir))


@_command("checkpoint labels videos out", "library finder", out="The folder for result.json and predictions.csv.")
def evaluate(**flags: Any) -> None:
    """Scores a saved model on labelled clips, at its stored threshold.

    With --finder, or a model file that holds one, it scores the whole chain, from found contacts.
    """
    print(f"\n{vivit_tackle.evaluate(**flags)}\nResults are in {flags['out']}")


@_command(
    "labels videos workdir",
    "library config splits",
    finder.get_config,
    workdir="The folder in which finder/ is written.",
    config="finder (the default), finder:tiny or a file. Change a setting with --config.KEY=VALUE.",
)
def train_finder(**flags: Any) -> None:
    """Trains the finder of the moment of contact, and scores it on held-out videos.

    It learns from every contact that a person has marked or labelled. A rerun costs only what is new.
    """
    print(f"\n{vivit_tackle.train_finder(**flags)}\nThe finder is {as_path(flags['workdir']) / 'finder'}")


@_command(
    "finder videos out",
    "labels capture_fps",
    videos=_FOOTAGE,
    out="The new sheet, a CSV file.",
    labels="A sheet that gives each video's clip_id or capture_fps.",
)
def locate(**flags: Any) -> None:
    """Writes a label sheet with the contact frames filled in."""
    tackles = vivit_tackle.locate(**flags)
    found, videos = sum(each.has_contact for each in tackles), len({each.filename for each in tackles})
    empty = sum(bool(each.error) and not each.has_failed for each in tackles)
    print(f"Found {found} tackles in {videos} videos, and none in {empty} of them.")
    print(f"To check and label them: {command('review', videos=flags['videos'], labels=flags['out'])}")
    refuse([str(each.error) for each in tackles if each.has_failed])


@_command(
    "checkpoint videos out",
    "finder labels recall explain capture_fps",
    videos=_FOOTAGE,
    labels="A sheet of contact frames, athletes, sessions, clip ids or capture rates.",
)
def predict(**flags: Any) -> None:
    """Ranks the tackles in your videos, riskiest first.

    It scores the contacts that the sheet marks, and those that the finder finds and nobody has moved or removed.
    """
    ranking = vivit_tackle.predict(**flags)
    _print_ranking(ranking, flags["videos"], flags["out"])
    refuse(list(dict.fromkeys(str(each.error) for each in ranking if each.has_failed)))


@_command(
    "",
    "library checkpoint videos predictions labels port config",
    _chain,
    library="The folder of a team's season, made if missing. The browser opens on it.",
    checkpoint="A model that ranks the library's videos. It is copied in, so it need be given only once.",
    videos="A video, or a folder of them, to add where they are.",
    labels="A sheet to keep in step, made if missing.",
    config="What learning from the labels trains, as for fit.",
)
def review(**flags: Any) -> None:
    """Serves a local page for adding, ranking, watching and labelling tackles.

    Give --library, or --videos, or both. Each edit is saved at once. Without --library, the library is beside the
    sheet, which is labels.csv among the videos unless --labels says otherwise.
    """
    from vivit_tackle.review.server import serve

    serve(**flags)


def _print_ranking(ranking: Any, videos: PathLike, out: PathLike) -> None:
    watch = f" To watch them: {command('review', videos=videos, predictions=out)}"
    print(f"{ranking}\nThe list is {out}.{watch * ranking.reliability.target.is_risk}")
    print(ranking.origin, textwrap.fill(str(ranking.reliability), 100), sep="\n")
