// An athlete's share of risky tackles. The coach's labels count first, and the model's guesses only where there is none.

import { element, table } from "./dom.js";
import { link } from "./route.js";
import { grouped, isDoubted, isTackle, isUnchecked, nameOf, verdictOf } from "./season.js";
import { byName, count, joined, percent, title } from "./words.js";

export function tally(rows) {
  const tackles = rows.filter(isTackle);
  const uncheckedVideoCount = grouped(rows.filter(isUnchecked), "key").size;
  const counts = { risky: 0, safe: 0, flagged: 0, unflagged: 0, unsure: 0, null: 0 };
  for (const tackle of tackles) counts[isDoubted(tackle) ? "unsure" : verdictOf(tackle)]++;
  const judged = tackles.length - counts.null - counts.unsure;
  return { ...counts, uncheckedVideoCount, judged, open: counts.null, all: tackles.length, share: (counts.risky + counts.flagged) / (judged || 1) };
}

// As [id, tally], with those to talk to first.
export function byAthlete(tackles) {
  const tallies = [...grouped(tackles, "athlete")].filter(([id]) => id).map(([id, own]) => [id, tally(own)]);
  return tallies.sort(([a, one], [b, other]) => other.share - one.share || other.risky - one.risky || other.unsure - one.unsure || other.open + other.uncheckedVideoCount - one.open - one.uncheckedVideoCount || byName(nameOf(a), nameOf(b)));
}

export const shareOf = ({ risky, flagged, judged, share }) => (judged ? `${risky + flagged} of ${judged}, ${percent(share)}` : "none judged");

// What a tally's share leaves out, or "" if nothing.
export function describeGaps({ unsure, open, uncheckedVideoCount }) {
  return joined(unsure && `${unsure} unsure`, open && `${open} not judged`, uncheckedVideoCount && `${count(uncheckedVideoCount, "video")} not checked`);
}

// A heading and a table of the unscored tackles and the unchecked videos among `rows`, or nothing if there are none.
export function buildUncheckedSection(rows) {
  const videos = [...grouped(rows.filter(isUnchecked), "key").values()].flatMap((own) => [...grouped(own, "athlete").values()].map(([first]) => first));
  const unscored = rows.filter((each) => isTackle(each) && verdictOf(each) === null);
  const getCells = (each) => [nameOf(each.athlete) ?? "Not named", each.session, element("a", { href: link({ tackle: each.id }) }, title(each)), each.note ?? "The model has not ranked it, and it has no label."];
  const body = [...videos, ...unscored].map(getCells);
  return body.length > 0 && element("section", { className: "unchecked" }, element("h3", {}, "Not checked: watch these yourself"), table(["Athlete", "Session", "Video", "Why"], body));
}

export function bar({ risky, flagged, judged }) {
  const part = (className, number) => {
    const made = element("i", { className });
    made.style.width = `${(100 * number) / (judged || 1)}%`;
    return made;
  };
  return element("span", { className: "bar", title: `${risky} by your label, and ${flagged} by the model` }, part("risky", risky), part("flagged", flagged));
}

export const HEADERS = ["Risky", "", "By your label", "By the model", "Unsure", "Not judged"];

export function cells(own) {
  const part = (risky, other) => (risky + other ? `${risky} of ${risky + other}` : "–");
  const unjudged = joined(own.open && count(own.open, "tackle"), own.uncheckedVideoCount && count(own.uncheckedVideoCount, "video"));
  return [shareOf(own), bar(own), part(own.risky, own.safe), part(own.flagged, own.unflagged), own.unsure || "–", unjudged || "–"];
}
