// The model's banner. Its miss rate was measured in distribution, so it is not stated for videos outside it.

import { $ } from "./dom.js";
import { isOutOfDistribution, modelOf, season } from "./season.js";
import { count } from "./words.js";

const NO_MISS_RATE = "Every video that the model checked here is unlike the clips that it learnt from, so nobody knows how often it misses. Watch each one yourself.";

export function describeReliability(model, tackles) {
  const outliers = tackles.filter(isOutOfDistribution);
  if (!outliers.length) return model.reliability;
  if (tackles.every((tackle) => !tackle.guess || isOutOfDistribution(tackle))) return NO_MISS_RATE;
  const videos = count(new Set(outliers.map(({ key }) => key)).size, "video");
  return `These figures do not hold for ${videos} here, unlike the clips that the model learnt from. ${model.reliability}`;
}

// `tackles` are those that the view lists.
export function showBanner(tackles) {
  const model = modelOf(season.model ?? season.listed);
  const textContent = model ? `${describeReliability(model, tackles)} ${model.origin}`.trim() : "";
  Object.assign($("#reliability"), { textContent, hidden: !model, className: model?.is_chance ? "chance" : "" });
}
