// The view of the model: learning from the labels, the new model beside the current one, and the earlier ones.

import { $, button, element, fill, table } from "./dom.js";
import { order } from "./edits.js";
import { modelOf, season } from "./season.js";
import { count, percent } from "./words.js";

let source = "";

export const view = { enter: status, update: status, status };

const send = (action, model = 0) => () => order("model", { action, model });
const paragraph = (text, className = "") => text && element("p", { className }, text);

function status() {
  const { seconds, said, ...learning } = season.learning;
  const isLearning = seconds !== null;
  $("#learning").hidden = !isLearning;
  $("#learning span").textContent = `${Math.floor(seconds / 60)}:${`${seconds % 60}`.padStart(2, "0")} · ${said}`;
  if (source === (source = JSON.stringify([learning, isLearning, season.model, season.models]))) return;
  const [current, { offer, risky, safe, least }] = [modelOf(season.model), learning];
  const lack = `It needs ${least} of each, from two videos or more, and does better with a hundred from several sessions.`;
  $("#have").textContent = `You have labelled ${risky} risky and ${count(safe, "safe tackle")}. ${lack}`;
  Object.assign($("#learn"), { disabled: !learning.has_enough, hidden: isLearning });
  $("#not-learnt").textContent = learning.problem;
  fill("#current", current ? [element("p", {}, element("b", {}, current.name)), paragraph(current.reliability, current.is_chance ? "failed" : "")] : paragraph("There is no model yet, so nothing new is ranked. Label some tackles and learn from them, or add a model file."));
  $("#offer").hidden = !offer;
  if (offer) showOffer(modelOf(offer.model), current, offer.rival);
  const others = season.models.filter(({ id }) => id !== season.model && id !== offer?.model);
  const use = (model) => (model.can_rank ? button("Use this one", send("use", model.id)) : "No file");
  const rows = others.map((model) => [model.name, ...figures(model.figures).slice(0, 3), use(model)]);
  fill("#other-models", rows.length > 0 && [element("h3", {}, "Other models"), table(["", "Risky missed", "Safe flagged", "ROC AUC", ""], rows)]);
}

function figures({ missed, risky, false_alarms: alarms, safe, skill }) {
  const part = (some, all) => (all ? `${some} of ${all}, ${percent(some / all)}` : "–");
  return [part(missed, risky), part(alarms, safe), skill?.roc_auc.toFixed(2) ?? "–"];
}

function showOffer(model, current, rival) {
  const rows = [
    [`New: ${model.name}`, `your tackles, each ${model.figures.held_out_by} held out in turn`, ...figures(model.figures)],
    rival && [`Current: ${current?.name}`, "your tackles that it has not learnt from", ...figures(rival)],
    current && [`Current: ${current.name}`, "its own held-out tackles, when it was made", ...figures(current.figures)],
  ];
  fill(
    "#offer",
    element("h3", {}, "A new model is ready"),
    table(["Model", "Tried on", "Risky missed", "Safe flagged", "ROC AUC"], rows.filter(Boolean)),
    paragraph(model.reliability, model.is_chance ? "failed" : ""),
    paragraph("Fewer misses are better. With few tackles, or on different ones, a small difference means nothing. If you switch, the unlabelled tackles are ranked again.", "quiet"),
    element("div", { className: "buttons" }, [
      button("Use the new model", send("use", model.id), { id: "use" }),
      button(current ? "Keep the current one" : "Discard it", send("decline"), { id: "decline" }),
    ]),
  );
}

$("#learn").addEventListener("click", send("learn"));
$("#stop-learning").addEventListener("click", send("cancel"));
