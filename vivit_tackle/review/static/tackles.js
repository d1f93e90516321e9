// The view of tackles. It ties the list, the player and the labelling together, and gives each its keys.

import { showBanner } from "./banner.js";
import { $, complain, element, fill } from "./dom.js";
import { edit } from "./edits.js";
import { Fields } from "./fields.js";
import { List } from "./list.js";
import { Player } from "./player.js";
import { Roster } from "./roster.js";
import { remember, route } from "./route.js";
import { hasContact, hasNoDetection, isFlagged, modelOf, season } from "./season.js";
import { CLASSES, count, SCORES } from "./words.js";

const SECOND_REMOVAL = 500; // ms, within which it is a double click, and would take the next tackle too

let selected = null;
let run = new Set(); // with the open one, the tackles that a name is for
let runStart = null;
// Whom the next edit is for. While an add, a remove or an undo is on its way, the id is not known yet.
// `isDrawn` then says whether it will be a tackle at the frame on the canvas.
let target = { id: null };
let lastRemoval = -Infinity;
let hasRecovered = false;
let isLost = false; // the open tackle was deleted elsewhere, and no other takes its place unasked

const current = () => season.byId.get(selected);
const one = (own = target) => () => (own.id ? [own.id] : []);
const chosen = (ids = [...run]) => (ids.length > 1 ? () => ids : one());

// Wraps an edit, so that it is refused unless its target is the tackle that the player shows.
const requireDrawn = (action) => (argument) => {
  const isDrawn = (target.isDrawn || target.id === selected) && !player.main.isLoading;
  if (isDrawn) action(argument);
  else complain("Nothing was changed, because the tackle was not on the screen yet. Try again.");
};

const player = new Player();
const fields = new Fields(() => chosen());
const list = new List(select, () => enter(null));
const roster = new Roster(requireDrawn(nameAndAdvance));

function nameAndAdvance(text) {
  const last = list.shown.findLast(({ id }) => run.has(id));
  edit("athlete", chosen(), { text });
  const next = list.getNext(last?.id);
  if (next) select(next.id);
  else roster.finish();
}

export const view = {
  enter() {
    enter(Number(route().tackle));
    if (!hasRecovered) fields.recover();
    hasRecovered = true;
  },
  leave() {
    fields.leave();
    player.rest();
  },
  update() {
    list.update();
    if (selected && !current()) {
      complain("The tackle that was open has been deleted. Choose another.");
      select(null);
      isLost = true;
    } else if (!selected && !isLost) enter(null);
    else if (current()?.guess && player.main.tackle?.id === selected && !hasContact(player.main.tackle) && hasContact(current())) followRanking();
    else show();
  },
  press,
};

// The open video has just been ranked. If the coach has gone to a frame of it, the tackle nearest to that opens, there.
function followRanking() {
  const away = (tackle) => (player.isAtRest ? Math.abs(player.main.contactOf(tackle) - player.frame) : tackle.id !== selected);
  const own = season.tackles.filter((each) => each.key === current().key && hasContact(each));
  const { id } = own.reduce((nearest, each) => (away(each) < away(nearest) ? each : nearest));
  fields.follow(id);
  target = { id };
  open(id, false, player.isAtRest ? player.frame : null);
}

function enter(wanted) {
  list.sortAgain();
  list.update();
  list.filter([wanted]);
  select((list.shown.find(({ id }) => id === wanted) ?? list.shown[0])?.id ?? null);
}

function select(id, extendsRun = false) {
  fields.leave();
  isLost = false;
  if (document.activeElement.matches("#labelling input, #labelling textarea")) document.activeElement.blur();
  target = { id };
  open(id, extendsRun);
}

async function open(id, extendsRun = false, frame = null) {
  const ends = [runStart, id].map((end) => list.shown.findIndex((each) => each.id === end));
  const isRun = extendsRun && !ends.includes(-1);
  run = new Set(isRun ? list.shown.slice(Math.min(...ends), Math.max(...ends) + 1).map((each) => each.id) : [id]);
  [selected, runStart] = [id, isRun ? runStart : id];
  // The player goes first, so that no later exception can leave the previous tackle on the canvas.
  const opening = current() && player.open(current(), frame);
  point(false);
  show();
  remember({ tackle: id });
  list.reveal(id);
  if (await opening) show();
}

function show() {
  const tackle = current();
  list.filter(run, selected);
  list.show(selected, run);
  roster.show();
  showBanner(list.shown);
  player.upcoming = list.getNext(selected);
  player.update();
  $("#screens").hidden = $("#player").hidden = $("#labelling").hidden = !tackle;
  if (!tackle) return;
  showGuess(tackle);
  const at = tackle.contact_frame === null ? `${tackle.contact_seconds} s` : `frame ${tackle.contact_frame}`;
  const isGone = tackle.is_removed && !season.tackles.includes(tackle);
  const isPastEnd = player.main.tackle?.id === tackle.id && player.main.isPastEnd(tackle);
  $("#contact").textContent = isGone ? "This tackle has been removed." : hasContact(tackle) ? `At ${at}${isPastEnd ? ", past the end" : ""}.` : "Not marked. Step to it and set it.";
  $("#run").textContent = run.size > 1 ? `A name or a session goes to ${count(run.size, "tackle")}.` : "";
  $("#unpoint").disabled = !tackle.point;
  const pressed = { risky: tackle.label === 1, safe: tackle.label === 0 };
  for (const score of SCORES.keys()) pressed[`score${score}`] = tackle.score === score;
  for (const [name, is] of Object.entries(pressed)) $(`[data-do=${name}]`).ariaPressed = is;
  fields.show(tackle);
}

function showGuess(tackle) {
  const { guess } = tackle;
  const verdict = guess && (tackle.is_unsure ? "Unsure: judge this one yourself." : `${isFlagged(tackle) ? "Flagged" : "Not flagged"}: ${guess.risk}.`);
  const moved = guess?.contact_frame != null && tackle.contact_frame !== null && guess.contact_frame !== tackle.contact_frame;
  const leans = ["trunk", "head"].filter((part) => guess?.[`${part}_lean`] != null).map((part) => `${part} ${guess[`${part}_lean`]}°`);
  const lean = leans.length > 0 && `Estimated lean from upright: ${leans.join(", ")}.`;
  const overruled = guess && tackle.label !== null && tackle.label !== Number(isFlagged(tackle)) && `Your label, ${CLASSES[tackle.label]}, is what counts.`;
  const note = !(hasContact(tackle) && hasNoDetection(tackle)) && tackle.note;
  const parts = [verdict, overruled, guess?.warning, guess?.reason, lean, moved && `It scored frame ${guess.contact_frame}.`, note];
  $("#verdict").textContent = parts.filter(Boolean).join(" ") || (season.ranking.waiting ? "It has not scored this yet." : "It has not scored this.");
  $("#scored-by").textContent = guess ? modelOf(guess.model).name : "";
  $("#scored-by").title = guess ? `${modelOf(guess.model).origin} ${modelOf(guess.model).reliability}` : "";
  $("#agree").hidden = !guess || tackle.is_unsure;
  $("#agree span").textContent = `Agree: ${isFlagged(tackle) ? "risky" : "safe"}`;
}

// For an edit after which another tackle is open. If it is refused, the page stays, and keys that ran ahead are dropped.
async function editAndFollow(action, more = {}) {
  const own = target;
  const following = (target = { isDrawn: "frame" in more });
  let below;
  const ids = () => {
    below = list.getNext(own.id);
    return one(own)();
  };
  const answer = await edit(action, ids, more);
  const standIn = () => season.tackles.find(({ key }) => key === season.byId.get(answer.selected)?.key);
  const isListed = answer && season.tackles.includes(season.byId.get(answer.selected));
  following.id = answer && ((action === "remove" && season.tackles.some(({ id }) => id === below?.id) ? below.id : null) ?? (isListed ? answer.selected : standIn()?.id) ?? selected);
  if (answer && action === "add") list.putBeside(answer.selected, own.id);
  if (target !== following) return;
  target = { id: answer ? following.id : selected };
  if (answer && (following.id !== selected || action === "add")) open(following.id);
}

// Marks the frame on the canvas. `player.frame` may be a later one that is still loading.
function mark(action) {
  const frame = player.main.drawnFrame;
  if (frame === null || player.main.tackle.id !== target.id) return complain("No frame of this tackle is on the screen, so there is none to mark.");
  player.goTo(frame);
  if (action === "add" || !hasContact(current())) editAndFollow(action, { frame });
  else edit(action, one(), { frame });
}

function remove({ detail }) {
  const isSecond = detail > 1 || performance.now() < lastRemoval + SECOND_REMOVAL;
  if (isSecond) return;
  lastRemoval = performance.now();
  editAndFollow("remove");
}

function move(by, { shiftKey }) {
  const next = by > 0 && !shiftKey ? list.getNext(selected) : list.shown[list.shown.indexOf(current()) + by];
  if (next) select(next.id, shiftKey);
}

// The next click on the picture says who the athlete is.
function point(isPointing = $("#point").ariaPressed !== "true") {
  $("#point").ariaPressed = isPointing && Boolean(player.main.tackle);
  $("#pointing").hidden = $("#point").ariaPressed !== "true";
  if ($("#pointing").hidden) return;
  player.toggleShowing("zoom", false);
  player.goTo(player.main.pointedAt);
}

const editTarget = (action, values) => requireDrawn(() => edit(action, one(), values))();

// By a button's data-do: its key, and what it does.
const ACTIONS = {
  play: [" ", () => player.togglePlaying()],
  back: ["arrowleft", (event) => player.step(-1, event.shiftKey)],
  forward: ["arrowright", (event) => player.step(1, event.shiftKey)],
  "second-back": [null, () => player.step(-1, true)],
  "second-forward": [null, () => player.step(1, true)],
  previous: ["arrowup", (event) => move(-1, event)],
  next: ["arrowdown", (event) => move(1, event)],
  "extend-run": [null, () => move(1, { shiftKey: true })],
  home: ["h", () => player.main.tackle && player.goTo(player.main.anchor)],
  speed: ["v", () => player.nextSpeed()],
  loop: ["l", () => player.toggleLooping()],
  explain: ["e", () => player.toggleLayer("explain")],
  skeleton: ["k", () => player.toggleLayer("skeleton")],
  zoom: ["m", () => player.toggleLayer("zoom")],
  pin: ["p", () => player.togglePinned()],
  contact: ["c", () => mark("contact")],
  add: ["a", () => mark("add")],
  remove: ["x", requireDrawn(remove)],
  point: ["w", () => point()],
  unpoint: [null, () => editTarget("point", { point: null })],
  risky: ["r", () => editTarget("label", { label: 1 })],
  safe: ["s", () => editTarget("label", { label: 0 })],
  clear: ["u", () => editTarget("label", { label: null })],
  agree: ["y", () => target.id === selected && current()?.guess && !current().is_unsure && editTarget("label", { label: Number(isFlagged(current())) })],
  name: ["n", () => $("#athlete").select()],
  note: ["o", () => $("#notes").focus()],
  pick: ["t", () => roster.toggle()],
  escape: ["escape", () => [roster.toggle(false), point(false), complain("")]],
  undo: ["z", () => editAndFollow("undo")],
  ...Object.fromEntries(SCORES.map((_, score) => [`score${score}`, [`${score}`, () => editTarget("score", { score })]])),
};

function press(event) {
  const key = event.key?.toLowerCase();
  const isUndo = (event.ctrlKey || event.metaKey) && key === "z" && !event.shiftKey;
  if (key === " " && event.target.matches("button, summary, [type=checkbox]")) return;
  if (event.altKey || ((event.ctrlKey || event.metaKey) && !isUndo)) return;
  if (isLost) return;
  if (!isUndo && roster.press(event)) return event.preventDefault();
  const action = Object.values(ACTIONS).find(([own]) => own === key);
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || key.startsWith("arrow")) action[1](event);
}

export const undo = ACTIONS.undo[1];

fill(
  "#scores",
  SCORES.map((meaning, score) => {
    const made = element("button", { className: CLASSES[Number(score <= 1)] }, element("kbd", {}, `${score}`), element("span", {}, meaning));
    made.dataset.do = `score${score}`;
    return made;
  }),
);

$("#tackles").addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (event.detail) button?.blur(); // after a click, Space is for the player
  ACTIONS[button?.dataset.do]?.[1](event);
});

player.main.canvas.addEventListener("click", (event) => {
  const at = !$("#pointing").hidden && player.main.pointOf(event);
  if (!at) return;
  if (player.main.drawnFrame !== player.main.pointedAt) return point(true); // the point is of that frame, so it goes back to it
  point(false);
  editTarget("point", { point: at });
});
