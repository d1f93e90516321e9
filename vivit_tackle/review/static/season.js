// The page's copy of the library. Every answer from the server brings what has changed since the last.

import { request } from "./api.js";
import { byName } from "./words.js";

const POLL = 1000; // ms

export const season = { revision: 0, deletions: 0, byId: new Map(), tackles: [], athletes: [], models: [], conflicts: [], problems: [], notices: [] };
export const changes = new EventTarget(); // "tackles" when they or their names change, and "status" at every answer
let names = new Map();
let days = new Map(); // each session's place in time
let sources = "";

export const hasContact = (tackle) => tackle.contact_frame !== null || tackle.contact_seconds !== null;
export const isFlagged = (tackle) => tackle.guess?.pred_label === 1;
export const isDoubted = (tackle) => tackle.label === null && Boolean(tackle.guess?.warning); // flagged or not
export const isTackle = (tackle) => hasContact(tackle) || tackle.guess !== null || tackle.label !== null;
export const hasNoDetection = (tackle) => Boolean(tackle.note?.startsWith("no tackle found"));
export const hasRankingError = (tackle) => Boolean(tackle.note) && !hasNoDetection(tackle);
// The warning is UNLIKE in athlete/remarks.py. A video with no scored tackle has it in its note.
export const isOutOfDistribution = (tackle) => Boolean((tackle.guess ? tackle.guess.warning : tackle.note)?.includes("unlike the clips"));
export const nameOf = (id) => names.get(id);
export const modelOf = (id) => season.models.find((model) => model.id === id);

// The coach's own label always wins over the model's guess.
export function verdictOf(tackle) {
  if (tackle.label !== null) return tackle.label ? "risky" : "safe";
  return isFlagged(tackle) ? "flagged" : tackle.is_unsure ? "unsure" : tackle.guess ? "unflagged" : null;
}

// Whether this row's video may hold a tackle that neither the model nor the coach has seen.
export function isUnchecked(tackle) {
  if (tackle.is_removed) return false;
  if (isTackle(tackle)) return tackle.label === null && tackle.guess !== null && hasRankingError(tackle);
  return !hasNoDetection(tackle) || tackle.is_unsure || tackle.athlete !== null;
}

// Whether summaries and hand-outs count this row.
export const isSummarized = (tackle) => isTackle(tackle) || isUnchecked(tackle);

export function inTime(one, other) {
  const when = one.contact_frame === null || other.contact_frame === null ? "contact_seconds" : "contact_frame";
  if (one.key === other.key) return one[when] - other[when] || one.id - other.id;
  return days.get(one.session_key) - days.get(other.session_key) || byName(one.video, other.video) || one.key - other.key;
}

// Those who are on the roster or have a tackle, in the order in which they joined.
export function roster() {
  const named = new Set(season.tackles.map((tackle) => tackle.athlete));
  return season.athletes.filter((athlete) => athlete.is_listed || named.has(athlete.id));
}

// As [key, name], the earliest first.
export const sessions = (tackles = season.tackles) => [...new Map(tackles.map((each) => [each.session_key, each.session]))].sort(([one], [other]) => days.get(one) - days.get(other));

export function grouped(tackles, field) {
  const groups = new Map();
  for (const tackle of tackles) (groups.get(tackle[field]) ?? groups.set(tackle[field], []).get(tackle[field])).push(tackle);
  return groups;
}

// A request whose answer is the library's state. A refusal's may be too.
export async function exchange(path, options = {}) {
  const query = { since: season.revision, deletions: season.deletions };
  try {
    return take(await request(path, { query, ...options }));
  } catch (error) {
    if (error.answer?.tackles) take(error.answer);
    throw error;
  }
}

function take(answer) {
  if (answer.revision < season.revision) return answer; // a later one has overtaken it
  if (season.isLoaded && answer.replaced_at !== season.replaced_at) location.reload(); // cached frames are by video id
  const { tackles, ...rest } = answer;
  const source = JSON.stringify([answer.athletes, answer.deletions, answer.model]);
  const hasChanged = tackles.length > 0 || source !== sources;
  Object.assign(season, rest, { isLoaded: true, offline: "" });
  if (hasChanged) {
    if (answer.is_whole) season.byId.clear();
    for (const tackle of tackles) season.byId.set(tackle.id, tackle);
    [sources, names] = [source, new Map(answer.athletes.map(({ id, name }) => [id, name]))];
    season.tackles = listed([...season.byId.values()]);
    days = inOrderOfDays(season.tackles);
    changes.dispatchEvent(new Event("tackles"));
  }
  changes.dispatchEvent(new Event("status"));
  return answer;
}

// A video whose tackles have all been removed is listed by one of them, so that it can be marked again.
function listed(all) {
  const videos = new Set(all.filter((each) => !each.is_removed).map((each) => each.key));
  return all.filter((each) => !each.is_removed || (!videos.has(each.key) && videos.add(each.key)));
}

// Those of one day go by the numbers in their names, or else as they were added.
function inOrderOfDays(tackles) {
  const firsts = [...grouped(tackles, "session_key").values()].map((own) => own.reduce((first, each) => (each.day < first.day ? each : first)));
  const added = ({ session, key }) => (/\d/.test(session) ? 0 : key);
  firsts.sort((one, other) => byName(one.day, other.day) || added(one) - added(other) || byName(one.session, other.session));
  return new Map(firsts.map((first, index) => [first.session_key, index]));
}

export async function keepUpToDate() {
  const poll = () =>
    exchange("state").catch((error) => {
      season.offline = error.message;
      changes.dispatchEvent(new Event("status"));
    });
  document.addEventListener("visibilitychange", () => document.hidden || poll());
  for (;;) {
    if (!document.hidden || !season.isLoaded) await poll();
    await new Promise((wake) => setTimeout(wake, POLL));
  }
}
