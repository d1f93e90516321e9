// Adds the files and folders that are dropped or chosen, one at a time.

import { request } from "./api.js";
import { $, element, fill } from "./dom.js";
import { confirmMerge } from "./merging.js";
import { changes, exchange, season } from "./season.js";
import { byName, count } from "./words.js";

const waiting = [];
export const adding = { left: 0, share: 0 };
let [total, sent] = [0, 0]; // bytes
let outcome = {};

// `files` are [path, file]. Of a folder only the videos are taken. Sheets come after the videos that they name.
function add(files) {
  const isVideo = (path) => season.suffixes.some((suffix) => path.toLowerCase().endsWith(suffix));
  const wanted = files.filter(([path]) => !/(^|\/)(\.|__MACOSX\/)/.test(path) && (isVideo(path) || !path.includes("/")));
  wanted.sort(([one], [other]) => isVideo(other) - isVideo(one) || byName(one, other));
  const isIdle = !waiting.length;
  if (isIdle) [total, sent, outcome] = [0, 0, { added: 0, known: 0, others: 0, told: [], failed: [] }];
  outcome.others += files.length - wanted.length;
  total += wanted.reduce((sum, [, file]) => sum + file.size, 0);
  const batch = crypto.randomUUID();
  waiting.push(...wanted.map((each) => [...each, batch]));
  if (isIdle) work();
}

async function work() {
  while (waiting.length) {
    const [[name, file, batch], before] = [waiting[0], sent];
    try {
      const { key, piece } = await request("uploads", { body: { name, batch, size: file.size, modified: Math.max(file.lastModified / 1000, 0) } });
      for (let offset = 0; offset < file.size; offset += piece) {
        show((sent = before + offset));
        await request(`uploads/${key}/${offset}`, { body: file.slice(offset, offset + piece) });
      }
      const { told, preview, is_new: isNew } = await exchange(`uploads/${key}`, { body: {} });
      if (preview) outcome.told.push(await confirmMerge(preview));
      else if (told) outcome.told.push(...told);
      else outcome[isNew ? "added" : "known"]++;
    } catch (error) {
      outcome.failed.push(error.isOffline ? `${name} was not added: it could not be read, or the server has stopped.` : error.message);
    }
    sent = before + file.size;
    waiting.shift();
  }
  show();
}

function show() {
  const { added, known, others, told, failed } = outcome;
  Object.assign(adding, { left: waiting.length, share: sent / (total || 1) });
  const counts = [added && `${count(added, "video")} added.`, known && `${count(known, "video")} already here.`, others && `${count(others, "other file")} passed over.`];
  const line = [...counts, ...told].filter(Boolean).join(" ") || (waiting.length || failed.length ? "" : "There was no video in that.");
  fill("#added", line && element("p", {}, line), failed.map((why) => element("p", { className: "failed" }, why)));
  changes.dispatchEvent(new Event("status"));
}

async function filesOf(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((done, failed) => entry.file(done, failed))]];
  const [reader, entries] = [entry.createReader(), []];
  for (let some; (some = await new Promise((done, failed) => reader.readEntries(done, failed))).length; ) entries.push(...some);
  if (entries.some(({ name }) => name === ".explanations")) return [];
  return (await Promise.all(entries.map(filesOf))).flat();
}

for (const input of document.querySelectorAll("input[type=file]")) {
  input.addEventListener("change", () => {
    const files = [...input.files].map((file) => [file.webkitRelativePath || file.name, file]);
    const explanations = files.filter(([path]) => path.endsWith("/.explanations")).map(([path]) => path.replace(/[^/]*$/, ""));
    add(files.filter(([path]) => !explanations.some((folder) => path.startsWith(folder))));
    input.value = "";
  });
}
for (const opener of document.querySelectorAll("[data-choose]")) opener.addEventListener("click", () => $(`#${opener.dataset.choose}`).click());

const hasFiles = (event) => event.dataTransfer.types.includes("Files");
addEventListener("dragover", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dropping"));
addEventListener("drop", async (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  document.body.classList.remove("dropping");
  location.hash = "#view=library";
  const items = [...event.dataTransfer.items].filter(({ kind }) => kind === "file").map((item) => item.webkitGetAsEntry() ?? item.getAsFile());
  add((await Promise.all(items.map((item) => (item instanceof File ? [[item.name, item]] : filesOf(item))))).flat());
});
addEventListener("beforeunload", (event) => waiting.length && event.preventDefault());
