// The page's frame: which view shows, the header, and the lines that hold for all of them.

import { view as athletes } from "./athletes.js";
import { showConflicts } from "./conflicts.js";
import { $, button, complain, element, fill } from "./dom.js";
import { edit, order } from "./edits.js";
import { view as handout } from "./handout.js";
import { view as library } from "./library.js";
import { view as model } from "./models.js";
import { getHash, link, remember, route } from "./route.js";
import { changes, isFlagged, isTackle, keepUpToDate, modelOf, season } from "./season.js";
import { view as tackles, undo } from "./tackles.js";
import { adding } from "./uploads.js";
import { count, joined } from "./words.js";

const VIEWS = { tackles, athletes, library, model, handout };
let shown = null;
let lines = "";

function enter() {
  if (!season.isLoaded) return;
  if (!route().view && !season.tackles.length) remember({ view: "library" });
  $("#tabs a").href = sessionStorage.getItem("tackles") || link({ view: "tackles" });
  VIEWS[shown]?.leave?.();
  shown = Object.hasOwn(VIEWS, route().view) ? route().view : "tackles";
  for (const name of Object.keys(VIEWS)) $(`#${name}`).hidden = name !== shown;
  for (const tab of document.querySelectorAll("#tabs a")) tab.ariaCurrent = tab.dataset.view === shown ? "page" : null;
  document.body.dataset.view = shown;
  VIEWS[shown].enter();
}

const undoByKey = ({ key, repeat, altKey, shiftKey }) => key?.toLowerCase() === "z" && !repeat && !altKey && !shiftKey && edit("undo");

function showCounts() {
  const all = season.tackles;
  const open = all.filter(({ label }) => label === null);
  const [flagged, unsure] = [open.filter(isFlagged).length, open.filter((each) => each.is_unsure).length];
  const videos = count(new Set(all.map(({ key }) => key)).size, "video");
  $("#counts").textContent = joined(`${count(all.filter(isTackle).length, "tackle")} in ${videos}`, `${all.length - open.length} labelled`, flagged && `${flagged} flagged`, unsure && `${unsure} unsure`);
}

function showStatus() {
  const { ranking = {}, learning = {}, problems, notices, offline } = season;
  document.body.classList.toggle("no-model", !modelOf(season.model ?? season.listed));
  $("#notices").textContent = notices.join(" ");
  const job = (text, value) => element("span", {}, element("progress", value === undefined ? {} : { value }), text);
  fill(
    "#jobs",
    adding.left > 0 && job(`Adding, ${adding.left} to go`, adding.share),
    ranking.waiting > 0 && !ranking.problem && job(`Ranking, ${ranking.done} of ${count(ranking.done + ranking.waiting, "video")}`, ranking.done / (ranking.done + ranking.waiting)),
    learning.seconds != null && element("span", {}, "Learning…"),
  );
  $("#tabs [data-view=model]").classList.toggle("has-news", Boolean(learning.offer || learning.problem));
  if (lines !== (lines = JSON.stringify([problems, offline, ranking.problem]))) {
    const retry = ranking.problem && element("p", {}, ranking.problem, " ", button("Try again", () => order("model", { action: "retry" })));
    fill("#troubles", [offline, ...problems].filter(Boolean).map((text) => element("p", {}, text)), retry);
  }
  showConflicts();
  VIEWS[shown]?.status?.();
}

changes.addEventListener("tackles", () => {
  showCounts();
  if (shown) VIEWS[shown].update();
  else enter();
});
changes.addEventListener("status", showStatus);
// The tab of tackles leads back to the filters and the tackle that were left.
addEventListener("hashchange", ({ oldURL }) => {
  if (shown === "tackles") sessionStorage.setItem("tackles", getHash(new URL(oldURL).hash));
  enter();
});
document.addEventListener("keydown", (event) => {
  if (!event.target.matches("input:not([type=checkbox], [type=range]), textarea, select") && !$("#question").open) (VIEWS[shown]?.press ?? undoByKey)(event);
});
$("#undo").addEventListener("click", (event) => {
  if (event.detail) event.currentTarget.blur();
  if (shown === "tackles") undo();
  else edit("undo");
});
$("#problem").addEventListener("click", () => complain(""));
$("#expand-messages").addEventListener("click", ({ currentTarget: toggle, detail }) => {
  if (detail) toggle.blur();
  toggle.ariaExpanded = toggle.ariaExpanded !== "true";
});
keepUpToDate();
