// The list's pictures, fetched one at a time and only while in view, so that the player's frames never queue behind them.

import { address } from "./api.js";
import { element } from "./dom.js";

const inView = new Set();
let fetching = false;

const watcher = new IntersectionObserver(async (changes) => {
  for (const { target, isIntersecting } of changes) inView[isIntersecting ? "add" : "delete"](target);
  if (fetching) return;
  fetching = true;
  for (const frame of inView) {
    inView.delete(frame);
    watcher.unobserve(frame);
    await load(frame);
  }
  fetching = false;
});

// An image's error event has no reason, so this requests `url` again. Returns "" unless contact is past the end.
async function fetchContactError(url) {
  const answer = await fetch(url).then((response) => response.json()).catch(() => ({}));
  return answer.is_past_end ? answer.error : "";
}

// Fills an element with the picture at its address, or else says that there is none.
export async function load(frame) {
  const picture = element("img", { alt: frame.title, src: frame.dataset.address });
  const hasLoaded = await new Promise((done) => Object.assign(picture, { onload: () => done(true), onerror: () => done(false) }));
  if (hasLoaded) return frame.replaceChildren(picture);
  const contactError = await fetchContactError(frame.dataset.address);
  frame.replaceChildren(contactError && frame.className === "thumbnail" ? "Past the end" : contactError || "No picture");
}

export function pictureOf(tackle, kind) {
  const frame = element("span", { className: kind });
  frame.dataset.address = address(`tackles/${tackle.id}/${kind}`, { at: tackle.contact_frame ?? tackle.contact_seconds });
  return frame;
}

export function thumbnail(tackle) {
  const frame = pictureOf(tackle, "thumbnail");
  watcher.observe(frame);
  return frame;
}
