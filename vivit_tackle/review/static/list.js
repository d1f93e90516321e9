// The list of tackles and its filters. Only the rows near the view are in the page, so a season is as quick as a day.

import { $, element, fill, offer, quiet, row } from "./dom.js";
import { link, remember, route } from "./route.js";
import { inTime, isFlagged, isSummarized, nameOf, roster, season, sessions, verdictOf } from "./season.js";
import { bar, byAthlete, describeGaps, shareOf } from "./summary.js";
import { thumbnail } from "./thumbnails.js";
import { byName, joined, labelOf, place, shortNames } from "./words.js";

const HEIGHT = 67; // of a row, as in tackles.css
const BEYOND = 12; // rows on either side of the view
const LETTERS = 20;
const FILTERS = { athlete: "#by-athlete", session: "#by-session", order: "#order", risky: "#only-flagged", unlabelled: "#only-unlabelled", everywhere: "#everywhere" };
const RANKS = { risky: 4, flagged: 3, unsure: 2, unflagged: 1, null: 0, safe: -1 };

// The values that the model's order depends on.
const getScoreKey = ({ guess, is_unsure: isUnsure }) => `${guess?.prob_risky} ${guess?.pred_label} ${isUnsure}`;

export class List {
  shown = [];
  #items = new Map(); // by id, with what each was drawn from
  #ranks = new Map(); // by id. A label moves no row until the list is next filtered, or ↓ would lose its place.
  #displacedId = null; // the open tackle, if it was first until scores arrived
  #kept = new Set();
  #inTime = [];
  #names = new Map();
  #selected = null;
  #run = new Set();

  constructor(onSelect, onFilter) {
    this.onSelect = onSelect;
    let isByPointer = false;
    $("#filters").addEventListener("pointerdown", () => (isByPointer = true));
    $("#filters").addEventListener("keydown", (event) => {
      isByPointer = false;
      if (event.key === "Escape") event.target.blur();
    });
    $("#filters").addEventListener("change", (event) => {
      if (isByPointer) event.target.blur(); // while a name is typed into a menu, its letters must stay there
      const valueOf = (input) => (input.type === "checkbox" ? input.checked && 1 : input.value);
      remember(Object.fromEntries(Object.entries(FILTERS).map(([name, selector]) => [name, valueOf($(selector))])));
      onFilter();
    });
    $("#scroller").addEventListener("scroll", () => this.#draw());
    addEventListener("resize", () => this.#draw());
  }

  sortAgain() {
    this.#ranks.clear();
    this.#kept.clear();
    this.shown = [];
  }

  // A new tackle is listed beside the one that it was added from.
  putBeside(id, other) {
    if (this.#ranks.has(other)) this.#ranks.set(id, { ...this.#ranks.get(other), scoreKey: getScoreKey(season.byId.get(id)) });
  }

  // After the tackles have changed. Sorting what is nearly in order costs little.
  update() {
    const listed = new Map(season.tackles.map((tackle) => [tackle.id, tackle]));
    const known = this.#inTime.map(({ id }) => listed.get(id)).filter((tackle) => tackle && listed.delete(tackle.id));
    this.#inTime = [...known, ...listed.values()].sort(inTime);
    if (season.tackles.some(({ video }) => !this.#names.has(video))) this.#names = shortNames(season.tackles.map(({ video }) => video), LETTERS);
    const filters = route();
    const athletes = roster().sort((one, other) => byName(one.name, other.name)).map(({ id, name }) => [id, name]);
    const [named, days] = [[["", "All athletes"], ["none", "Not named"], ...athletes], sessions()];
    const chosen = (options, name) => (options.some(([value]) => `${value}` === filters[name]) ? filters[name] : "");
    offer($("#by-athlete"), named, chosen(named, "athlete"));
    offer($("#by-session"), [["", "All sessions"], ...days], chosen(days, "session"));
    offer($("#sessions"), days.map(([, name]) => [name, ""]));
    $("#order").value = filters.order === "time" ? "time" : "";
    for (const name of ["risky", "unlabelled", "everywhere"]) $(FILTERS[name]).checked = Boolean(filters[name]);
    $("#everywhere").parentElement.hidden = !season.tackles.some((each) => each.is_elsewhere);
    this.#showShares();
  }

  // A tackle that has been open stays in the list even when an edit takes it out of the filter, so that ↑ goes back to it.
  filter(open, selected = null) {
    const [kept, first] = [this.#kept, this.shown[0]];
    for (const id of open) kept.add(id);
    const [athlete, session, order] = ["#by-athlete", "#by-session", "#order"].map((selector) => $(selector).value);
    const [risky, unlabelled, everywhere] = ["#only-flagged", "#only-unlabelled", "#everywhere"].map((selector) => $(selector).checked);
    const fits = (each) =>
      (!athlete || `${each.athlete ?? "none"}` === athlete) &&
      (!session || each.session_key === session) &&
      (!risky || RANKS[verdictOf(each)] >= RANKS.unsure) &&
      (!unlabelled || each.label === null) &&
      (everywhere || !each.is_elsewhere);
    const ranked = this.#inTime.filter((each) => kept.has(each.id) || fits(each)).map((each) => [each, this.#rank(each, each.id === selected)]);
    this.shown = (order ? ranked : ranked.sort(([, one], [, other]) => other - one)).map(([each]) => each);
    const wasFirst = [first?.id, this.#displacedId].includes(selected);
    this.#displacedId = !order && wasFirst && this.shown[0]?.id !== selected ? selected : null;
  }

  // The tackle that ↓ opens. After the first row has been displaced that is the new first, so no riskier one is skipped.
  getNext(id) {
    return this.shown[id === this.#displacedId ? 0 : this.shown.findIndex((each) => each.id === id) + 1];
  }

  show(selected, run) {
    [this.#selected, this.#run] = [selected, run];
    this.#draw();
  }

  reveal(id) {
    const [top, view] = [HEIGHT * this.shown.findIndex((each) => each.id === id), $("#scroller")];
    if (top >= 0) view.scrollTop = Math.max(Math.min(view.scrollTop, top), top + HEIGHT - view.clientHeight);
    this.#draw();
  }

  // A new score moves a row, unless it has a label, or is open and the same model has rescored it after an edit.
  #rank(tackle, isOpen) {
    const [known, scoreKey, model] = [this.#ranks.get(tackle.id), getScoreKey(tackle), tackle.guess?.model];
    if (known && (known.scoreKey === scoreKey || tackle.label !== null || (isOpen && model && known.model === model))) return known.rank;
    const rank = RANKS[verdictOf(tackle)] + (tackle.guess?.prob_risky ?? 0) / 2;
    this.#ranks.set(tackle.id, { rank, scoreKey, model });
    return rank;
  }

  #draw() {
    const [list, view] = [$("#list"), $("#scroller")];
    list.style.height = `${HEIGHT * this.shown.length}px`;
    const first = Math.max(Math.floor(view.scrollTop / HEIGHT) - BEYOND, 0);
    const items = this.shown.slice(first, first + Math.ceil(view.clientHeight / HEIGHT) + 2 * BEYOND).map((tackle) => this.#item(tackle));
    const wanted = new Set(items);
    for (const [id, { item }] of this.#items) if (!wanted.has(item) && this.#items.delete(id)) item.remove();
    for (const item of [...list.children]) if (!wanted.has(item)) item.remove();
    let next = list.firstChild;
    for (const item of items) {
      if (item === next) next = next.nextSibling;
      else list.insertBefore(item, next);
    }
    list.style.paddingTop = `${HEIGHT * first}px`;
  }

  #item(tackle) {
    const [old, name] = [this.#items.get(tackle.id), this.#names.get(tackle.video)];
    const source = JSON.stringify([tackle, nameOf(tackle.athlete), name]);
    if (old?.source !== source) {
      const where = place(tackle) || (tackle.guess ? "whole clip" : (tackle.note ?? "no contact marked"));
      const picture = old?.where === where ? old.picture : thumbnail(tackle);
      const about = [element("b", {}, name), quiet(joined(nameOf(tackle.athlete), where)), quiet(joined(tackle.session, tackle.notes && "✎ note"))];
      const onclick = (event) => this.onSelect(tackle.id, event.shiftKey);
      const opener = element("button", { title: tackle.video, onclick }, picture, element("span", { className: "about" }, about), badge(tackle));
      this.#items.set(tackle.id, { source, where, picture, item: element("li", {}, opener) });
    }
    const { item } = this.#items.get(tackle.id);
    item.firstChild.ariaCurrent = tackle.id === this.#selected;
    item.classList.toggle("in-run", this.#run.size > 1 && this.#run.has(tackle.id));
    return item;
  }

  #showShares() {
    const [session, everywhere] = [$("#by-session").value, $("#everywhere").checked];
    const own = season.tackles.filter((each) => isSummarized(each) && (!session || each.session_key === session) && (everywhere || !each.is_elsewhere));
    const tallies = byAthlete(own);
    const page = (id) => element("a", { href: link({ view: "athletes", athlete: id }) }, nameOf(id));
    $("#shares").hidden = !tallies.length;
    fill("#shares tbody", tallies.map(([id, each]) => row([page(id), bar(each), joined(shareOf(each), describeGaps(each))])));
  }
}

// The coach's label is solid, with a tick. The model's guess is pale, and shows only where there is no label.
export function badge(tackle) {
  const verdict = verdictOf(tackle);
  if (tackle.label !== null) return element("span", { className: `risk label ${verdict}`, title: "Your label" }, `✓ ${labelOf(tackle.label, tackle.score).replace(", SATT-3", "")}`);
  return verdict && element("span", { className: `risk ${verdict}`, title: "The model's guess" }, isFlagged(tackle) && "⚑ ", tackle.guess?.risk ?? "unsure");
}
