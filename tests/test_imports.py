"""Imports run one way, and each command loads only what it needs."""

import ast
import re

import pytest

from tests.driving import ROOT, TRAINING_ONLY, run_without
from vivit_tackle.cli.flags import FLAGS

LAYERS = [
    {"__main__"},
    {"cli"},
    {"demo"},
    {"__init__"},
    {"workflows"},
    {"reporting", "review"},
    {"study", "inference", "chain"},
    {"finder"},
    {"label_sources"},
    {"library"},
    {"training"},
    {"weights"},
    {"classifiers"},
    {"data", "models"},
    {"athlete"},
    {"sheets"},
    {"scoring"},
    {"config"},
    {"video", "configs"},
    {"kept"},
    {"tackle", "columns", "locks", "missing"},
    {"leases"},
    {"progress"},
    {"storage", "serialization"},
    {"errors"},
]
MODULES = sorted((ROOT / "vivit_tackle").rglob("*.py"))


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, path
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_a_package_imports_only_from_those_below_it():
    level = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    assert len(MODULES) > 50
    for path in MODULES:
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for name in imported(path):
            top, _, rest = name.partition(".")
            other = rest.partition(".")[0] or "__init__"
            assert top != "vivit_tackle" or other == own or level[other] > level[own], (path, name)
            assert top not in ("jax", "flax") or own not in (
                "scoring",
                "review",
                "library",
                "data",
                "sheets",
                "video",
                "athlete",
            ), path


def test_only_the_command_line_knows_of_flags_or_prints():
    named = re.compile(rf"--({'|'.join(FLAGS)}|help)\b|absl|(?<![.\w])print\(")
    paths = [*MODULES, *(ROOT / "vivit_tackle").rglob("*.html"), *(ROOT / "vivit_tackle").rglob("*.js")]
    texts = {path: re.sub(r"--platform=manylinux", "", path.read_text("utf-8")) for path in paths}  # that one is pip's
    assert {path.parent.name for path, text in texts.items() if named.search(text)} == {"cli"}


@pytest.mark.parametrize("command", ["predict", "locate"])
def test_the_coachs_commands_run_without_the_libraries_that_windows_lacks(command, demo, tmp_path):
    line = [command, f"--finder={demo}", f"--videos={demo / 'today' / 'clip_01.mp4'}", f"--out={tmp_path / 'out.csv'}"]
    line += [f"--checkpoint={demo / 'run_15'}", "--explain"] * (command == "predict")
    ran = run_without([*TRAINING_ONLY, "uvloop"], "main.main()", *line)
    assert ran.returncode == 0, ran.stderr


def test_training_without_them_says_where_it_can_run(study):
    ran = run_without(TRAINING_ONLY, "main.main()", *study.line("train"))
    assert (ran.returncode, "Traceback" in ran.stderr, "WSL" in ran.stderr) == (1, False, True)


def test_review_serves_without_jax(demo, tmp_path):
    code = "import waitress.server; waitress.server.BaseWSGIServer.run = lambda _: print('served'); main.main()"
    line = [
        "review",
        f"--videos={demo / 'today'}",
        f"--predictions={demo / 'ranked.csv'}",
        f"--labels={tmp_path / 'a.csv'}",
    ]
    ran = run_without([*TRAINING_ONLY, "jax", "flax", "orbax"], code, *line)
    assert (ran.returncode, ran.stdout.split()[-1:]) == (0, ["served"]), ran.stderr
