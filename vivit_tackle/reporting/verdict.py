"""What a study found, in plain words."""

import collections

from vivit_tackle.config.settings import differing
from vivit_tackle.errors import setting, some
from vivit_tackle.scoring import comparison
from vivit_tackle.scoring.comparison import COMPARED_ON, Difference
from vivit_tackle.study.analysis import Analysis

_TOLD_SINGLY = 3  # comparisons with a baseline. Of more, only the clear ones are named.


def findings(analysis: Analysis) -> list[str]:
    found, leader = [*filter(None, [analysis.manifest.target.meaning]), *_cautions(analysis)], analysis.leader
    if analysis.unfinished:
        done = sum(len(run.results) for run in analysis.runs.values())
        total = sum(run.settings.trials for run in analysis.runs.values())
        found.append(
            f"The study is unfinished: {done} of {total} trials are done. Only runs with every fold are compared"
            + (", by the seeds that have them." if analysis.has_repeats else ".")
        )
    if leader:
        found += [*_on_the_leader(analysis, leader), *_on_the_factors(analysis), *_on_the_labels(analysis)]
        found += _on_its_use(analysis, leader)
        joined = [analysis.runs[name] for name in (leader, *analysis.compared) if analysis.runs[name].cues]
        found += [run.cues_in_words for run in joined[:1]]
    return found


def level_name(level: object) -> str:
    return {True: "on", False: "off"}.get(level, str(level))  # type: ignore[call-overload]


def headline(analysis: Analysis) -> str:
    end = " so far." if analysis.unfinished else "."
    if not analysis.compared:
        return f"No run has finished{end}"
    if len(analysis.compared) == 1:
        return f"{analysis.leader} has no other run to be compared with{end}"
    if analysis.is_winner:
        rivals = " and ".join(analysis.rivals) if len(analysis.rivals) < 3 else "every other run"
        return f"{analysis.leader} is clearly better than {rivals}{end}"
    return f"No run is clearly {'the best' if any(each.is_clear for each in analysis.differences) else 'better'}{end}"


def _cautions(analysis: Analysis) -> list[str]:
    """What makes the comparison mean less than it seems to."""
    cautions = [
        f"Do not quote {name}: its starting weights were trained on {run.seen_before} of its held-out clips."
        for name, run in analysis.runs.items()
        if run.seen_before
    ]
    cautions += filter(None, (run.outdated_warning for run in analysis.runs.values()))
    best = analysis.runs[analysis.leader].skill if analysis.leader else None
    if best and best.warning:
        cautions.append(f"{analysis.leader} {best.warning}")
    cautions += analysis.manifest.leaks()
    runs = [analysis.runs[name] for name in analysis.compared]
    unlike = differing(run.settings.decisive() | {"init": run.init_digest} for run in runs)
    others = sorted({key.partition(".")[0] for key in unlike} - {"name", "augment", "train_share"})
    if others and not any(run.settings.baseline for run in runs):  # a study that names one varies them on purpose
        cautions.append(f"These runs differ in more than augmentation: in {', '.join(others)}.")
    recipes = collections.defaultdict(list)
    for name, run in zip(analysis.compared, runs, strict=True):
        recipes[run.recipe("seed")].append(name)
    for names in recipes.values():
        if len({analysis.runs[name].settings.seed for name in names}) > 1:
            cautions.append(
                f"{_listed(names)} differ only in seed, and are no rivals. Make them one run with {setting('repeats')}."
            )
    if "best_levels" in analysis.compared:
        cautions.append("If best_levels was chosen on these same clips, its score here reads high.")
    return cautions


def _on_the_leader(analysis: Analysis, leader: str) -> list[str]:
    score = "{:.3f} (95% interval {:.3f} to {:.3f})".format(analysis.held_out(leader).mean, *analysis.interval(leader))
    if analysis.runs[leader].ignores_seed:
        score += ", whatever its seed, since it draws nothing at random"
    elif len(seeds := analysis.runs[leader].by_seed(COMPARED_ON)) > 1:
        score += f", as the mean of {len(seeds)} seeds from {min(seeds):.3f} to {max(seeds):.3f}"
    if len(analysis.compared) == 1:
        return [f"Its held-out macro-F1 is {score}."]
    tie = f" It ties with {_listed(analysis.tied)}." if analysis.tied else ""
    findings = [f"{leader} has the highest held-out macro-F1: {score}.{tie}"]
    gains = comparison.gains_of(leader, analysis.differences)
    leads = (gains[rival] for rival in analysis.rivals if rival in gains and rival not in analysis.tied)
    closest = sorted(leads, key=lambda each: (each.is_clear, each.gain))[:2]
    for each in closest:
        findings[0] += f" Its lead over {each.baseline} is {each.gain:.3f} {_how_sure(each)}."
    if not all(each.is_clear for each in closest):
        findings[0] += " A lead that chance could explain may still be real, and too small for this much data to show."
    elif analysis.is_winner and len(analysis.compared) > len(analysis.rivals) + 1:
        findings[0] += " That does not show that it is better than the other runs."
    findings += _on_the_other_differences(analysis, closest)
    if analysis.worth_of_choosing is not None:
        average = sum(analysis.held_out(run).mean for run in analysis.compared) / len(analysis.compared)
        findings.append(
            f"The best of {len(analysis.compared)} runs is partly lucky. Choosing a run on the other folds gives "
            f"{analysis.worth_of_choosing:.3f} on the fold left out, where taking any run gives {average:.3f}."
        )
    return [*findings, _on_the_papers_rule(analysis)]


def _on_the_other_differences(analysis: Analysis, told: list[Difference]) -> list[str]:
    pairs = [*({each.run, each.baseline} for each in told), *({analysis.leader, run} for run in analysis.tied)]
    others = [each for each in analysis.differences if {each.run, each.baseline} not in pairs]
    if analysis.baselines and len(others) <= _TOLD_SINGLY:
        return [f"Against {each.baseline}, {each.run} gains {each.gain:+.3f} {_how_sure(each)}." for each in others]
    clear = [f"{d.run} is {'better' if d.gain > 0 else 'worse'} than {d.baseline}" for d in others if d.is_clear]
    return [f"Clear differences: {some(clear)}."] if clear else []


def _how_sure(difference: Difference) -> str:
    how = "more than chance explains" if difference.is_clear else "which chance could explain"
    low, high = difference.interval
    if not difference.is_clear and low * high > 0:  # the interval is for this comparison alone
        how += " in one of several comparisons"
    return f"({low:+.3f} to {high:+.3f}), {how}"


def _on_the_papers_rule(analysis: Analysis) -> str:
    runs = analysis.paper_leaders
    published = analysis.summaries[runs[0]]["as_published"]["risky_recall"].mean
    held_out = sorted({f"{analysis.held_out(run, 'risky_recall').mean:.3f}" for run in runs})
    choice = f"the choice would be {runs[0]}" if len(runs) == 1 else f"there is no one choice: {_listed(runs)} tie"
    return (
        f"By the paper's rule {choice}, with {analysis.manifest.target.flagged} recall {published:.3f} as published. "
        f"Held out, that recall is {' to '.join(dict.fromkeys((held_out[0], held_out[-1])))}."
    )


def _listed(runs: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(runs[:-1]), runs[-1])))


def _on_the_factors(analysis: Analysis) -> list[str]:
    if analysis.anova is None:
        return []
    clear = [
        f"{effect.factor} (best: {level_name(effect.best)})" for effect in analysis.anova.effects if effect.is_clear
    ]
    if clear:
        return [f"Of the design's four factors, these have a clear effect: {', '.join(clear)}."]
    return ["None of the design's four factors (noise, brightness, rotation, flip) has a clear effect."]


def _on_the_labels(analysis: Analysis) -> list[str]:
    """What more of them would give, and which are in doubt."""
    found = []
    for curve in analysis.learning_curves:
        areas = [f"{analysis.held_out(run, 'roc_auc').mean:.3f}" for run in curve]
        clips = _listed(list(map(str, curve.values())))
        found.append(
            f"Trained on {clips} clips, the recipe of {list(curve)[-1]} has a held-out ROC AUC of {_listed(areas)}."
        )
    if len(analysis.compared) > 1 and analysis.has_skill and (count := len(analysis.check_again)):
        found.append(f"Every run goes against {count} of the labels. check_again.csv lists them.")
    return found


def _on_its_use(analysis: Analysis, leader: str) -> list[str]:
    watch, (safe, risky) = analysis.shares_to_watch(leader), analysis.manifest.target.names
    # Flagging the risky share of clips at random gives a macro-F1 of one half.
    guesses = {"flagging at random": 0.5} | {
        name: scores[COMPARED_ON].mean for name, scores in analysis.no_video.items()
    }
    name, blind = max(guesses.items(), key=lambda guess: guess[1])
    beats = analysis.interval(leader)[0] > blind
    return [
        f"{leader} catches {analysis.held_out(leader, 'risky_recall').mean:.0%} of {risky} clips and flags "
        f"{1 - analysis.held_out(leader, 'safe_recall').mean:.0%} of {safe} ones. Going down its ranking, a coach sees "
        f"80% of the {risky} clips after watching {watch[0]:.0%} of all clips, and 90% after {watch[1]:.0%}.",
        f"With no video at all, the best guess ({name}) has macro-F1 {blind:.3f}. "
        + (f"{leader} is above that." if beats else f"{leader} is not clearly above that."),
    ]
