// Asks before videos or an athlete are deleted for good, says what is left, and offers to replace a model that learnt from them.

import { $, ask, button, element } from "./dom.js";
import { order } from "./edits.js";
import { link } from "./route.js";
import { changes, exchange, modelOf, season } from "./season.js";

const RETRY_INTERVAL = 10_000; // ms
const modelSection = element("section", { id: "outdated-models", hidden: true });
let retryTimer;
let renderedState = "";

// `tackles` are of the videos that will go. Resolves to whether they went.
export async function deleteForGood(title, what, tackles, body) {
  const originals = element("input", { type: "checkbox" });
  const told = [
    element("p", {}, what, " This cannot be undone."),
    element("p", { className: "quiet" }, "Backups of your sheets are cleaned too. Saved joints and features are cleared, and any learning that is under way stops. You will then see a list of what remains."),
    tackles.some((each) => !each.is_copy) && element("label", {}, originals, " Also delete the original files, which are outside the library"),
  ];
  if (!(await ask(title, told, "Delete for good"))) return false;
  const answer = await order("delete", { ...body, with_files: originals.checked });
  if (answer) await showOutcome(answer);
  return Boolean(answer);
}

async function showOutcome({ left, unfinished }) {
  scheduleRetry(unfinished);
  const items = Object.entries(left).map(([where, what]) => element("li", {}, element("b", {}, where), element("br"), what));
  if (!items.length && !unfinished) return;
  const canRefit = listOutdatedModels().length > 0 && season.learning.has_enough;
  await ask(unfinished ? "Deleted from the library, but not yet from all its files" : "Deleted from the library", [
    unfinished && element("p", { className: "failed" }, `${unfinished} Once that is mended, the deletion finishes by itself, also after a restart.`),
    ...(items.length ? [element("p", {}, "These may still show or name them, and were left for you to check:"), element("ul", { className: "files" }, items)] : []),
    element("p", { className: "quiet" }, "Hand-outs, downloaded sheets, study folders, your own copies of the library and the files that you added on the page are not changed."),
    canRefit && button("Learn a new model without them", refitModel),
  ]);
}

function scheduleRetry(unfinished) {
  clearTimeout(retryTimer);
  if (unfinished) retryTimer = setTimeout(() => resumeDeletions(true), RETRY_INTERVAL);
}

// Asks for the outcome of deletions that a full disk, a locked sheet or a restart has interrupted.
async function resumeDeletions(isRetry) {
  const answer = await exchange("delete", { body: {} }).catch(() => null);
  if (!answer || (isRetry && answer.unfinished)) return scheduleRetry(true);
  if ($("#question").open) await new Promise((resolve) => $("#question").addEventListener("close", () => setTimeout(resolve), { once: true }));
  await showOutcome(answer);
}

const listOutdatedModels = () => (season.outdated_models ?? []).map(modelOf).filter((model) => model?.can_rank);

async function refitModel() {
  $("#question").close();
  if (await order("model", { action: "learn" })) location.hash = link({ view: "model" });
}

async function deleteModel({ id, name }) {
  const consequence = id === season.model ? "It is the current model, so nothing new is ranked until you choose another." : "The scores that it gave stay.";
  if (await ask(`Delete ${name}?`, element("p", {}, `${consequence} This cannot be undone.`), "Delete for good")) await order("delete", { model: id });
}

function renderOutdatedModels() {
  const models = listOutdatedModels();
  const canRefit = season.learning?.has_enough && season.learning.seconds === null && !season.learning.offer;
  const state = JSON.stringify([models, season.model, canRefit]);
  if (state === renderedState) return;
  renderedState = state;
  modelSection.hidden = !models.length;
  modelSection.replaceChildren(
    element("h3", {}, "Models that learnt from deleted tackles"),
    element("p", {}, "They keep numbers that were worked out from those clips, and no picture. Learn a new model, choose it, and then delete these."),
    element("div", { className: "buttons" }, [
      button("Learn a new model without them", refitModel, { disabled: !canRefit }),
      ...models.map((model) => button(`Delete ${model.name}…`, () => deleteModel(model))),
    ]),
  );
}

$("#other-models").before(modelSection);
changes.addEventListener("status", renderOutdatedModels);
changes.addEventListener("tackles", () => resumeDeletions(false), { once: true });
