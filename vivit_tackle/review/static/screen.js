// One tackle's frames on a canvas. The server decodes them, so frame N here is frame N in training.

import { request } from "./api.js";
import { Overlay } from "./overlay.js";
import { nameOf } from "./season.js";
import { clock, joined } from "./words.js";

const FRAMES_KEPT = 600;
const DRAWN_ON = 960; // pixels along a picture that is drawn on
const ROOM = 1.15; // of the square around the athlete, in a close-up
const MOST_ZOOM = 6;
const ZOOM_TO_A_POINT = 2.5;
const PAST_END = "contact is past the end: mark it again";

const within = (value, least, most) => Math.max(least, Math.min(value, most));
const getOverlayKey = ({ id, guess }) => JSON.stringify([id, guess]);

function nearestIn(rising, value) {
  let [low, high] = [0, rising.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (rising[middle] < value) low = middle;
    else high = middle;
  }
  return value - rising[low] <= rising[high] - value ? low : high;
}

export class Screen {
  tackle = null;
  times = [0]; // that really passed, which is less than a player counts in slow motion that was saved stretched
  drawnFrame = null; // the frame on the canvas, or null while that is blank
  isLoading = false; // from `open` until a frame or an error is shown
  #clock = [0];
  #endSeconds = Infinity;
  #overlay = {};
  #view = [0, 0, 1, 1]; // left, top, width and height, in shares of the picture
  #pictures = new Map();
  #opening = 0;

  constructor(figure) {
    this.figure = figure;
    [this.caption, this.canvas, this.status] = figure.children;
  }

  // Gives false if it cannot be opened, or if another tackle was opened meanwhile.
  async open(tackle) {
    const turn = this.close();
    this.name(tackle);
    this.say("Opening…");
    this.isLoading = true;
    const video = await request(`videos/${tackle.key}`).catch((error) => error);
    if (turn !== this.#opening) return false;
    if (video instanceof Error) {
      this.isLoading = false;
      this.say(video.message);
      return false;
    }
    [this.tackle, this.#clock, this.times, this.#endSeconds] = [tackle, video.times, video.real_times, video.end_seconds];
    return true;
  }

  // Any frame that is on its way is dropped.
  close() {
    this.tackle = this.drawnFrame = null;
    this.canvas.width = 0;
    return ++this.#opening;
  }

  name(tackle) {
    this.caption.textContent = joined(tackle.video, nameOf(tackle.athlete));
  }

  frameAt(seconds) {
    return nearestIn(this.times, seconds);
  }

  isPastEnd({ contact_frame: frame, contact_seconds: seconds }) {
    return frame === null ? seconds > this.#endSeconds : frame >= this.times.length;
  }

  // Null if no frame of this video is the contact.
  contactOf(tackle) {
    if (this.isPastEnd(tackle)) return null;
    return tackle.contact_frame ?? (tackle.contact_seconds === null ? null : nearestIn(this.#clock, tackle.contact_seconds));
  }

  // Contact, or the start where there is none.
  get anchor() {
    return this.contactOf(this.tackle) ?? 0;
  }

  // Which of the player's layers this tackle has. Skeleton and zoom are known once `loadOverlay` has resolved.
  get layers() {
    const overlay = this.tackle && this.#overlay.source === getOverlayKey(this.tackle) ? this.#overlay.loaded : null;
    return { explain: Boolean(this.tackle?.guess?.is_explained), skeleton: Boolean(overlay?.joints), zoom: Boolean(overlay?.squares || this.tackle?.point) };
  }

  // The frame in which a point says who the athlete is.
  get pointedAt() {
    return this.contactOf(this.tackle) === null ? this.frameAt(this.times[0] + (16 / 31) * (this.times.at(-1) - this.times[0])) : this.anchor;
  }

  picture(frame, isLarge, tackle = this.tackle) {
    const [path, key] = [`videos/${tackle.key}/frames/${frame}`, `${tackle.key} ${frame} ${isLarge}`];
    if (!this.#pictures.has(key)) {
      const coming = request(path, { query: isLarge ? { large: 1 } : {} });
      coming.catch(() => this.#pictures.delete(key));
      this.#pictures.set(key, coming);
      if (this.#pictures.size > FRAMES_KEPT) this.#pictures.delete(this.#pictures.keys().next().value);
    }
    return this.#pictures.get(key);
  }

  // Gives the function that draws the frame, so that two screens can change together.
  async prepare(frame, enabled) {
    const turn = this.#opening;
    const [bitmap, overlay] = await Promise.all([
      this.picture(frame, enabled.zoom).then(createImageBitmap).catch((error) => error),
      Object.values(enabled).includes(true) ? this.loadOverlay() : null,
    ]);
    return () => {
      if (turn !== this.#opening) return;
      const shows = Object.fromEntries(Object.entries(this.layers).map(([layer, isAvailable]) => [layer, isAvailable && enabled[layer]]));
      const isPlain = !Object.values(shows).includes(true);
      this.isLoading = false;
      this.drawnFrame = bitmap instanceof Error ? null : frame;
      if (bitmap instanceof Error) {
        this.canvas.width = 0;
        return this.say(`Frame ${frame}: ${bitmap.message}`);
      }
      const drawn = overlay instanceof Overlay ? overlay : null;
      this.#draw(bitmap, frame, drawn, shows, isPlain);
      const contact = this.contactOf(this.tackle);
      const away = contact === null ? "" : `${Math.abs(frame - contact)} ${frame < contact ? "before" : "after"} contact`;
      const isOutside = drawn && (shows.explain || shows.skeleton) && !drawn.covers(frame);
      const told = overlay?.message ?? (isOutside ? "outside what the model saw" : drawn && shows.explain && `what looks ${drawn.verdict === "safe" ? "safe" : "risky"}`);
      this.say(joined(`Frame ${frame}`, clock(this.#clock[frame]), frame === contact ? "contact" : away, this.isPastEnd(this.tackle) && PAST_END, told), frame === contact);
    };
  }

  // Where a click fell, in shares of the whole picture, or null if it was beside it.
  pointOf({ clientX, clientY }) {
    const [box, { width, height }, [left, top, wide, high]] = [this.canvas.getBoundingClientRect(), this.canvas, this.#view];
    const scale = Math.min(box.width / width, box.height / height);
    const [across, down] = [(clientX - box.x - box.width / 2) / (scale * width) + 0.5, (clientY - box.y - box.height / 2) / (scale * height) + 0.5];
    return [across, down].every((share) => share >= 0 && share <= 1) ? [left + across * wide, top + down * high] : null;
  }

  say(text, atContact = false) {
    this.status.textContent = text;
    this.figure.classList.toggle("at-contact", atContact);
  }

  // Resolves to the tackle's Overlay, to the request's error, or to null if it has no explanation.
  loadOverlay() {
    if (!this.tackle?.guess?.is_explained) return null;
    const source = getOverlayKey(this.tackle);
    if (this.#overlay.source !== source) {
      const entry = (this.#overlay = { source });
      entry.coming = request(`tackles/${this.tackle.id}/overlay`).then((stored) => (entry.loaded = new Overlay(stored)), (error) => error);
    }
    return this.#overlay.coming;
  }

  #draw(bitmap, frame, overlay, shows, isPlain) {
    const longest = Math.max(bitmap.width, bitmap.height);
    const corner = [bitmap.width / longest, bitmap.height / longest];
    const [left, top, width, height] = shows.zoom && (overlay?.squares || this.tackle.point) ? this.#closeUp(frame, overlay, corner) : [0, 0, ...corner];
    const zoom = 1 / Math.max(width, height);
    const scale = zoom * (isPlain ? longest : DRAWN_ON);
    this.#view = [left / corner[0], top / corner[1], width / corner[0], height / corner[1]];
    Object.assign(this.canvas, { width: Math.round(scale * width), height: Math.round(scale * height) });
    const context = this.canvas.getContext("2d");
    context.scale(scale, scale);
    context.translate(-left, -top);
    context.drawImage(bitmap, 0, 0, ...corner);
    bitmap.close();
    if (overlay?.covers(frame) && shows.explain) overlay.drawTint(context, frame, corner);
    if (overlay?.covers(frame) && (shows.explain || shows.skeleton)) overlay.drawSkeleton(context, frame, 0.0025 / Math.sqrt(zoom), shows.explain);
    if (this.tackle.point && frame === this.pointedAt) {
      Object.assign(context, { strokeStyle: "#ffc857", lineWidth: 0.004 / zoom });
      context.beginPath();
      context.arc(this.tackle.point[0] * corner[0], this.tackle.point[1] * corner[1], 0.012 / zoom, 0, 2 * Math.PI);
      context.stroke();
    }
  }

  // A square on the athlete who was followed, or else the one who was clicked.
  #closeUp(frame, overlay, corner) {
    const [square, shorter] = [overlay?.square(frame), Math.min(...corner)];
    const reach = square && Math.max(...overlay.squares.map(([, , right, up]) => Math.hypot(right, up)));
    const side = square ? within(2 * ROOM * reach, shorter / MOST_ZOOM, shorter) : shorter / ZOOM_TO_A_POINT;
    const centre = square ?? this.tackle.point.map((share, axis) => share * corner[axis]);
    return [...corner.map((whole, axis) => within(centre[axis] - side / 2, 0, whole - side)), side, side];
  }
}
