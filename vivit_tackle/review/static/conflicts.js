// Where a sheet and the library disagree. The library's value stands until the coach says otherwise.

import { $, button, element, fill, table } from "./dom.js";
import { edit } from "./edits.js";
import { link } from "./route.js";
import { grouped, season } from "./season.js";
import { count, FIELDS, title, valueOf } from "./words.js";

const MOST_ROWS = 100;
let source = "";

const settle = (text, action, conflicts) => button(text, () => edit(action, conflicts.map(({ id }) => id)));

export function showConflicts() {
  if (source === (source = JSON.stringify(season.conflicts))) return;
  const kinds = [false, true].flatMap((isOld) => [...grouped(season.conflicts.filter((each) => each.is_old === isOld), "sheet").values()]);
  $("#conflicts").hidden = !kinds.length;
  fill("#conflicts", kinds.map(group));
}

function group(conflicts) {
  const [{ sheet, is_old: isOld }] = conflicts;
  const told = isOld
    ? `${sheet} has an earlier value in ${count(conflicts.length, "cell")}, as an older copy would. The library's values were kept.`
    : `${sheet} and the library disagree on ${count(conflicts.length, "cell")}. The library's values stand until you choose.`;
  const rows = conflicts.slice(0, MOST_ROWS).map((each) => [
    element("a", { href: link({ tackle: each.tackle }) }, title(season.byId.get(each.tackle))),
    FIELDS[each.field],
    settle(`Keep ${valueOf(each.field, each.ours)}`, "keep", [each]),
    settle(`Take ${valueOf(each.field, each.theirs)}`, "take", [each]),
  ]);
  const all = element("div", { className: "buttons" }, settle("Take all the sheet's", "take", conflicts));
  const summary = element("summary", {}, element("span", {}, told), settle(isOld ? "OK" : "Keep all", "keep", conflicts));
  return element("details", { open: !isOld }, summary, table(["Tackle", "Cell", "In the library", "In the sheet"], rows), all);
}
