// A hand-out to print, for a session, an athlete or both: who, the frames around contact, what the score means, the note.

import { describeReliability } from "./banner.js";
import { $, element, fill } from "./dom.js";
import { remember, route } from "./route.js";
import { grouped, inTime, isDoubted, isSummarized, isTackle, modelOf, nameOf, season, verdictOf } from "./season.js";
import { buildUncheckedSection, byAthlete, describeGaps, shareOf, tally } from "./summary.js";
import { load, pictureOf } from "./thumbnails.js";
import { count, joined, labelOf, SCORES, title } from "./words.js";

const MEANINGS = { risky: "The head makes contact.", safe: "The head stays clear of the contact." };

let source = "";
let turn = 0;

export const view = {
  enter() {
    source = "";
    update();
  },
  leave: () => turn++,
  update,
};

function update() {
  const { session, athlete, all } = route();
  const own = season.tackles.filter((each) => (isSummarized(each) || each.notes) && (!session || each.session_key === session) && (!athlete || `${each.athlete}` === athlete));
  if (source === (source = JSON.stringify([own, all, season.athletes]))) return;
  const isShown = (each) => each.notes || (isTackle(each) && (all || ["risky", "flagged", "unsure"].includes(verdictOf(each))));
  const groups = grouped(own.sort(inTime), "athlete");
  const order = [...byAthlete(own).map(([id]) => id), ...(groups.has(null) ? [null] : [])];
  const [shown, rest] = [true, false].map((has) => order.filter((id) => groups.get(id).some(isShown) === has));
  const [clear, incomplete] = [false, true].map((hasGaps) => rest.filter((id) => Boolean(describeGaps(tally(groups.get(id)))) === hasGaps));
  const models = [...new Set(own.filter((each) => each.label === null && each.guess).map((each) => each.guess.model))].map(modelOf);
  const heading = (id) => element("h3", {}, !athlete && `${nameOf(id) ?? "Not named"} `, element("span", { className: "quiet" }, summary(groups.get(id))));
  $("#every-tackle").checked = Boolean(all);
  fill(
    "#sheet-of-paper",
    element("h2", {}, joined(nameOf(Number(athlete)), session && (own[0]?.session ?? session)) || "The season"),
    element("p", { className: "quiet" }, `${count(tally(own).all, "tackle")}. The frames are a tenth of a second apart, and the boxed one is contact.`),
    shown.map((id) => element("section", {}, heading(id), groups.get(id).filter(isShown).map(article))),
    clear.length > 0 && element("p", {}, `Nothing flagged or labelled risky: ${clear.map((id) => `${nameOf(id) ?? "not named"} (${shareOf(tally(groups.get(id)))})`).join("; ")}.`),
    incomplete.length > 0 && element("p", {}, `Not fully checked: ${incomplete.map((id) => `${nameOf(id) ?? "not named"} (${summary(groups.get(id))})`).join("; ")}.`),
    buildUncheckedSection(own),
    models.map((model) => element("p", { className: "quiet" }, `${model.name}: ${describeReliability(model, own)}`)),
  );
  loadPictures(++turn);
}

function summary(tackles) {
  const own = tally(tackles);
  return joined(`Risky: ${shareOf(own)}`, own.risky && `${own.risky} by the coach`, own.flagged && `${own.flagged} by the model`, describeGaps(own));
}

function article(tackle) {
  const verdict = verdictOf(tackle);
  const said = {
    flagged: `Flagged by the model${isDoubted(tackle) ? ", which is unsure of it" : ` (${tackle.guess?.risk})`}. The coach has not scored it.`,
    unflagged: `Not flagged by the model (${tackle.guess?.risk}). The coach has not scored it.`,
    unsure: "The model is unsure, and the coach has not scored it.",
    null: isTackle(tackle) ? "Not scored." : "No contact is marked, so these frames are from the middle of the video.",
  };
  const meaning = SCORES[tackle.score] ?? MEANINGS[verdict] ?? (verdict === "flagged" && "Risky means that the head makes contact.");
  const strip = Object.assign(pictureOf(tackle, "strip"), { title: "Five frames around contact" });
  return element(
    "article",
    {},
    strip,
    element("p", {}, element("b", { className: verdict }, said[verdict] ?? `The coach: ${labelOf(tackle.label, tackle.score)}.`), " ", meaning),
    tackle.notes && element("blockquote", {}, tackle.notes),
    element("p", { className: "quiet" }, joined(nameOf(tackle.athlete), tackle.session, title(tackle))),
  );
}

// It can be printed once all its pictures are there.
async function loadPictures(own) {
  const waiting = [...document.querySelectorAll("#sheet-of-paper .strip")];
  const next = async () => {
    while (waiting.length && own === turn) {
      Object.assign($("#print"), { disabled: true, textContent: `${count(waiting.length, "picture")} to go…` });
      await load(waiting.shift());
    }
  };
  await Promise.all([next(), next()]);
  if (own === turn) Object.assign($("#print"), { disabled: false, textContent: "Print" });
}

$("#print").addEventListener("click", () => window.print());
$("#every-tackle").addEventListener("change", (event) => {
  remember({ all: event.target.checked && 1 });
  update();
});
