// The view of athletes: whom to talk to, each one's sessions, and the roster.

import { showBanner } from "./banner.js";
import { deleteForGood } from "./deleting.js";
import { $, button, complain, element, fill, offer, table } from "./dom.js";
import { edit, order } from "./edits.js";
import { badge } from "./list.js";
import { parseRoster } from "./roster_parser.js";
import { link, remember, route } from "./route.js";
import { grouped, inTime, isSummarized, nameOf, roster, season, sessions } from "./season.js";
import { buildUncheckedSection, byAthlete, cells, describeGaps, HEADERS, shareOf, tally } from "./summary.js";
import { byName, count, joined, title } from "./words.js";

const to = (text, parts, className = "") => element("a", { href: link(parts), className }, text);

export const view = { enter: update, leave: () => $("#rename").reset(), update };

function update() {
  const id = Number(route().athlete);
  $("#team").hidden = Boolean(nameOf(id));
  $("#one-athlete").hidden = !nameOf(id);
  if (nameOf(id)) showAthlete(id);
  else showTeam();
}

function showTeam() {
  const days = sessions();
  const session = days.some(([key]) => key === route().session) ? route().session : "";
  offer($("#team-session"), [["", "All sessions"], ...days], session);
  const tackles = season.tackles.filter((each) => isSummarized(each) && (!session || each.session_key === session));
  showBanner(tackles);
  const tallies = new Map(byAthlete(tackles));
  const others = session ? [] : roster().filter(({ id }) => !tallies.has(id)).sort((one, other) => byName(one.name, other.name));
  const rows = [...tallies, ...others.map(({ id }) => [id, tally([])])].map(([id, own]) => [to(nameOf(id), { view: "athletes", athlete: id }), ...cells(own)]);
  const unnamed = tackles.filter((each) => !each.athlete);
  if (unnamed.length) rows.push([to("Not named yet", { athlete: "none", session, order: "time", everywhere: 1 }, "quiet"), ...cells(tally(unnamed))]);
  fill("#team-table", rows.length ? table(["Athlete", ...HEADERS], rows) : element("p", {}, "Nobody has been named yet. Add your roster below."));
  Object.assign($("#team-handout"), { hidden: !session, href: link({ view: "handout", session }) });
}

function showAthlete(id) {
  const all = season.tackles.filter((each) => each.athlete === id);
  const own = all.filter(isSummarized);
  const totals = tally(own);
  showBanner(own);
  const bySession = grouped(own, "session_key");
  const rows = sessions(own).map(([session, name]) => [
    to(name, { athlete: id, session, everywhere: 1 }),
    ...cells(tally(bySession.get(session))),
    to("Hand-out", { view: "handout", athlete: id, session }),
  ]);
  const noted = own.filter((each) => each.notes).sort(inTime);
  fill("#athlete-name", nameOf(id));
  fill(
    "#athlete-page",
    element("p", {}, own.length ? `${count(totals.all, "tackle")} in ${count(rows.length, "session")}. Risky: ${joined(shareOf(totals), describeGaps(totals))}.` : "No tackles yet."),
    element("div", { className: "buttons" }, [
      to("Watch their tackles", { athlete: id, everywhere: 1 }, "button"),
      to("Hand-out", { view: "handout", athlete: id }, "button"),
      button("Delete…", () => remove(id, all)),
    ]),
    own.length > 0 && [element("h3", {}, "By session"), table(["Session", ...HEADERS, ""], rows)],
    buildUncheckedSection(own),
    noted.length > 0 && [element("h3", {}, "Notes"), table(["Session", "Tackle", "", "Note"], noted.map((each) => [each.session, to(title(each), { athlete: id, tackle: each.id }), badge(each), each.notes]))],
  );
}

async function remove(id, own) {
  const shared = new Set(season.tackles.filter((each) => each.athlete !== id).map(({ key }) => key));
  const alone = own.filter(({ key }) => !shared.has(key));
  const [going, staying] = [grouped(alone, "key").size, grouped(own, "key").size - grouped(alone, "key").size];
  const others = staying ? ` They are also in ${count(staying, "video")} with other tackles, which will stay.` : "";
  const what = `Their name, labels, notes and history go, and ${count(going, "video")} of them alone.${others}`;
  if (await deleteForGood(`Delete ${nameOf(id)}?`, what, alone, { athlete: id, videos: [...grouped(alone, "key").keys()] })) location.hash = link({ view: "athletes" });
}

$("#team-session").addEventListener("change", (event) => {
  remember({ session: event.target.value });
  update();
});

$("#add-athletes").addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    if (await order("roster", { names: parseRoster($("#new-athletes").value) })) event.target.reset();
  } catch (error) {
    complain(error.message);
  }
});

$("#rename").addEventListener("submit", async (event) => {
  event.preventDefault();
  const [athlete, text] = [Number(route().athlete), $("#new-name").value];
  const ids = season.tackles.filter((each) => each.athlete === athlete).map(({ id }) => id);
  if (!text.trim() || (ids.length && !(await edit("athlete", ids, { text })))) return;
  if (!(await order("roster", { names: [text], in_place_of: athlete }))) return;
  event.target.reset();
  location.hash = link({ view: "athletes", athlete: season.byId.get(ids[0])?.athlete });
});
