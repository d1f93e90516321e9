// The view of the library: its sessions and videos, its sheet, and the latest edits.

import { address, request } from "./api.js";
import { deleteForGood } from "./deleting.js";
import { $, button, element, fill, quiet, table } from "./dom.js";
import { order } from "./edits.js";
import { describeChange } from "./merging.js";
import { link } from "./route.js";
import { grouped, hasRankingError, inTime, isTackle, season, sessions } from "./season.js";
import { shareOf, tally } from "./summary.js";
import { count, joined, title } from "./words.js";

const opened = new Set(); // sessions
let about = { missing: [], edits: [] };
let isAsking = false;

export const view = { enter: update, update };

async function update() {
  show();
  if (isAsking) return;
  isAsking = true;
  for (let revision; revision !== season.revision && !$("#library").hidden; show()) {
    revision = season.revision;
    about = await request("about").catch(() => about);
  }
  isAsking = false;
}

function show() {
  const bySession = grouped(season.tackles, "session_key");
  const hasFailed = season.model && season.tackles.some(hasRankingError);
  fill("#session-list", sessions().reverse().map(([key, name]) => session(key, name, bySession.get(key))), hasFailed && button("Rank the failed videos again", () => order("model", { action: "retry" })));
  for (const part of document.querySelectorAll("#library .needs-videos")) part.hidden = !season.tackles.length;
  $("#limit").textContent = about.limit ? `A video may have up to ${about.limit / 1e9} GB. They are copied into ${about.folder}, and never leave this computer.` : "";
  $("#fit").textContent = about.fit ?? "";
  $("#history").hidden = !about.edits.length;
  const time = (text) => new Date(text).toLocaleString(undefined, { dateStyle: "short", timeStyle: "short" });
  const tackle = (id) => element("a", { href: link({ tackle: id }) }, title(season.byId.get(id)));
  fill("#history div", table(["When", "Tackle", "Change", "From"], about.edits.map((each) => [time(each.time), tackle(each.tackle), describeChange(each), each.where])));
}

function session(key, name, tackles) {
  const [videos, own] = [grouped(tackles.sort(inTime), "key"), tally(tackles.filter(isTackle))];
  const counts = joined(count(videos.size, "video"), count(own.all, "tackle"), `${own.risky + own.safe} labelled`, own.judged && `risky: ${shareOf(own)}`);
  const links = [
    element("a", { href: link({ session: key, everywhere: 1 }), className: "button" }, "Watch"),
    element("a", { href: link({ view: "handout", session: key }), className: "button" }, "Hand-out"),
  ];
  const made = element("details", { className: "session", open: opened.has(key) }, element("summary", {}, element("span", {}, element("b", {}, name), quiet(counts)), links));
  const expand = () => {
    opened[made.open ? "add" : "delete"](key);
    if (!made.open || made.children.length > 1) return;
    const all = button("Delete all these videos…", () => remove([...videos.keys()], `the videos of ${name}`));
    made.append(table(["Video", "Tackles", "", ""], [...videos.values()].map(video)), all);
  };
  made.addEventListener("toggle", expand);
  expand();
  return made;
}

function video(tackles) {
  const [first] = tackles;
  const note = about.missing.includes(first.key) ? "Its file is missing. Add it again, and its labels go with it." : first.note;
  return [element("a", { href: link({ tackle: first.id }) }, first.video), `${tackles.filter(isTackle).length}`, quiet(note), button("Delete…", () => remove([first.key], first.video))];
}

function remove(videos, name) {
  const tackles = season.tackles.filter(({ key }) => videos.includes(key));
  const what = `${count(videos.length, "video")} and ${count(tackles.filter(isTackle).length, "tackle")} will go, with their labels, notes and history.`;
  deleteForGood(`Delete ${name}?`, what, tackles, { videos });
}

$("#download").href = address("sheet");
