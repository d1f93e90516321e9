// Shows what an uploaded sheet would change, and merges it if the coach agrees.

import { ask, element, table } from "./dom.js";
import { page, recordEdit } from "./edits.js";
import { exchange } from "./season.js";
import { count, FIELDS, title, valueOf } from "./words.js";

const MAX_ROWS = 200;

export function describeChange({ field, before, after }) {
  if (field === "removal") return after[0] ? "removed" : "added";
  return `${FIELDS[field]}: ${valueOf(field, before)} → ${valueOf(field, after)}`;
}

// Resolves to a sentence on the outcome. The server answers with a new preview if the library has changed meanwhile.
export async function confirmMerge(preview, isRepeat = false) {
  const { key, name, changes, added, missing, conflict_count: conflictCount, notices } = preview;
  if (!changes.length && !added.length && !missing.length && !conflictCount) return [`${name} changes nothing.`, ...notices].join(" ");
  const removesMissing = element("input", { type: "checkbox", checked: !preview.is_bulk_loss });
  const rows = [
    ...changes.map((change) => [title(change), describeChange(change)]),
    ...added.map((tackle) => [title(tackle), "new tackle"]),
    ...missing.map((tackle) => [title(tackle), "its row was deleted"]),
  ];
  const paragraph = (text, className = "") => element("p", { className }, text);
  const content = [
    isRepeat && paragraph("The library has just changed, so check this again.", "failed"),
    paragraph(`${count(changes.length, "changed cell")}, ${count(added.length, "new tackle")} and ${count(missing.length, "deleted row")}. Undo takes the whole merge back.`),
    conflictCount > 0 && paragraph(`${count(conflictCount, "cell")} changed both here and in the sheet. You choose a side afterwards.`),
    missing.length > 0 && element("label", {}, removesMissing, ` Remove ${count(missing.length, "tackle")} that the sheet no longer has`),
    ...notices.map((notice) => paragraph(notice, "quiet")),
    rows.length > 0 && element("div", { className: "files" }, table(["Tackle", "Change"], rows.slice(0, MAX_ROWS))),
    rows.length > MAX_ROWS && paragraph(`And ${(rows.length - MAX_ROWS).toLocaleString()} more.`, "quiet"),
  ];
  if (!(await ask(`Merge ${name}?`, content, "Merge"))) return `${name} was not merged.`;
  const answer = await exchange("merge", { body: { key, page, removes_missing: removesMissing.checked } });
  if (answer.preview) return confirmMerge(answer.preview, true);
  recordEdit(answer.edit);
  return `${name} has been merged.`;
}
