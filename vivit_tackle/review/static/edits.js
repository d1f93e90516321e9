// Sends edits one at a time and in order. Nothing shows as saved before the server has it on disk.

import { $, complain } from "./dom.js";
import { exchange, season } from "./season.js";
import { title } from "./words.js";

const UNDOS = 200;
export const page = crypto.randomUUID();
// This tab's own edits. They outlast a reload. A copy of the tab gets the same storage, and must not undo them.
const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
const made = (isReload && JSON.parse(sessionStorage.getItem("made"))) || [];
let queue = Promise.resolve();
let unsaved = 0;
let refused = ""; // the ids of the tackle whose refusal is on the screen

function status(text, className = "") {
  Object.assign($("#saving"), { textContent: text, className, title: season.sheet });
  $("#undo").disabled = !made.length;
  sessionStorage.setItem("made", JSON.stringify(made.slice(-UNDOS)));
}

// `ids` may be a function, for a tackle that an earlier edit has yet to add. Resolves to the answer, or else to null.
export function edit(action, ids, more = {}) {
  const seen = season.revision;
  unsaved++;
  status("Saving…");
  queue = queue.then(async () => {
    const own = action === "undo" ? made.slice(-1) : typeof ids === "function" ? ids() : ids;
    const answer = own.length ? await send({ page, seen, action, ids: own, ...more }) : null;
    unsaved--;
    if (own.length ? !answer : !$("#problem").hidden) status("Not saved", "failed");
    else if (unsaved) status("Saving…");
    else status(answer ? `Saved to ${season.problems.length ? "the library" : season.sheet.split(/[\\/]/).pop()}` : "");
    return answer;
  });
  return queue;
}

async function send(body) {
  const isUndo = body.action === "undo";
  try {
    const answer = await exchange("edit", { body });
    if (isUndo) made.pop();
    else if (!made.includes(answer.edit)) made.push(answer.edit);
    // The refusal of another tackle's edit stays in view, or quick labelling would hide it.
    if (!refused || refused === `${body.ids}`) complain((refused = ""));
    return answer;
  } catch (error) {
    if (isUndo && error.answer && !error.isOffline) made.pop();
    const isOfOne = body.ids.length === 1 && !["undo", "take", "keep"].includes(body.action);
    refused = isOfOne ? `${body.ids}` : "";
    complain(isOfOne ? `${title(season.byId.get(body.ids[0]))}: ${error.message}` : error.message);
    return null;
  }
}

// For an edit that was not sent from here, so that Undo takes it back.
export function recordEdit(id) {
  made.push(id);
  status("");
}

// For a page that is closing, and cannot wait for its turn.
export function sendNow(action, ids, more) {
  exchange("edit", { body: { action, ids, ...more }, keepalive: true }).catch(() => {});
}

// For what is no edit of a tackle. Resolves to the answer, or else to null.
export function order(path, body) {
  complain("");
  return exchange(path, { body }).catch((error) => (complain(error.message), null));
}

$("#undo").disabled = !made.length;
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
