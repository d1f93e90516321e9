// Plays, loops and steps one tackle, with a pinned one beside it at the same time from contact.

import { $, element } from "./dom.js";
import { Screen } from "./screen.js";
import { season } from "./season.js";

const LOOP_SECONDS = 1; // on either side of contact, of the time that really passed
const SPEEDS = [0.5, 0.25, 0.1, 1];
const PAUSE_AT_CONTACT = 400; // ms, on opening

const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

export class Player {
  frame = 0;
  upcoming = null; // the tackle that is likely to be opened next
  main = new Screen($("#main-screen"));
  #pinned = new Screen($("#pinned-screen"));
  #playing = !matchMedia("(prefers-reduced-motion: reduce)").matches;
  #looping = true;
  shows = { explain: false, skeleton: false, zoom: false };
  #speed = 0;
  #run = 0; // each new request for a picture ends the one before
  #drawing = Promise.resolve();

  constructor() {
    $("#scrub").addEventListener("input", (event) => this.goTo(event.target.valueAsNumber));
    this.#showControls();
  }

  // Whether the coach has stopped it at a frame.
  get isAtRest() {
    return !this.#playing && this.frame !== this.main.anchor;
  }

  async open(tackle, frame = null) {
    this.#run++;
    if (this.#isDrawn(tackle, frame)) this.main.tackle = tackle;
    else if (!(await this.main.open(tackle))) {
      this.#showControls();
      return false;
    }
    this.frame = frame ?? this.main.anchor;
    $("#scrub").max = this.main.times.length - 1;
    this.#go(PAUSE_AT_CONTACT).then(() => Promise.all([this.#loadLayers(), this.#preload(tackle.id)]));
    return true;
  }

  // Whether the frame that `tackle` opens at is on the canvas already, as when it has just been added there.
  #isDrawn(tackle, frame) {
    const { tackle: previous, drawnFrame } = this.main;
    return previous?.key === tackle.key && previous.rate === tackle.rate && drawnFrame !== null && drawnFrame === (frame ?? this.main.contactOf(tackle));
  }

  // After an edit, which may have moved a contact.
  update() {
    const [before, pinnedBefore, { tackles, byId }] = [this.main.tackle, this.#pinned.tackle, season];
    if (this.#pinned.tackle && !byId.has(this.#pinned.tackle.id)) this.#pinned.figure.hidden = true;
    for (const screen of [this.main, this.#pinned]) {
      if (screen.tackle && !byId.has(screen.tackle.id)) screen.close();
      screen.tackle &&= byId.get(screen.tackle.id);
      if (screen.tackle) screen.name(screen.tackle);
    }
    if (this.#pinned.tackle && this.#pinned.tackle.rate !== pinnedBefore.rate) this.#pinned.open(this.#pinned.tackle).then(() => this.#go());
    if (!this.main.tackle) return;
    if (!this.main.isLoading) this.#loadLayers();
    const marked = tackles.filter((each) => each.key === this.main.tackle.key && this.main.contactOf(each) !== null);
    $("#marks").replaceChildren(
      ...marked.map((each) => {
        const mark = element("i", { className: each.id === this.main.tackle.id ? "own" : "" });
        mark.style.left = `${(100 * this.main.contactOf(each)) / (this.main.times.length - 1)}%`;
        return mark;
      }),
    );
    if (before.rate !== this.main.tackle.rate) {
      const { tackle } = this.main;
      this.main.close(); // its frame times are for the previous rate
      this.open(tackle);
    } else if (!this.#playing && before !== this.main.tackle) this.#go();
  }

  goTo(frame) {
    this.frame = Math.max(0, Math.min(frame, this.main.times.length - 1));
    this.#playing = false;
    this.#go();
  }

  step(direction, bySecond) {
    this.goTo(bySecond ? this.main.frameAt(this.main.times[this.frame] + direction) : this.frame + direction);
  }

  togglePlaying() {
    this.#playing = !this.#playing;
    this.#go();
  }

  toggleLooping() {
    this.#looping = !this.#looping;
    this.#go();
  }

  // Does nothing if no tackle on the screen has `layer`.
  async toggleLayer(layer) {
    if (!this.#hasLayer(layer)) await this.#loadLayers();
    if (this.#hasLayer(layer)) this.toggleShowing(layer);
  }

  toggleShowing(what, isShown = !this.shows[what]) {
    this.shows = { ...this.shows, [what]: isShown };
    this.#go();
  }

  // For when the page shows something else.
  rest() {
    this.#run++;
  }

  nextSpeed() {
    this.#speed = (this.#speed + 1) % SPEEDS.length;
    this.#showControls();
  }

  async togglePinned() {
    const { figure } = this.#pinned;
    figure.hidden = !figure.hidden || !this.main.tackle;
    if (!figure.hidden) await this.#pinned.open(this.main.tackle);
    this.#go();
  }

  // Shows the current frame, and then plays on if the player is playing.
  async #go(pause = 0) {
    const run = ++this.#run;
    this.#showControls();
    await this.#drawing; // so that dragging asks for one frame at a time
    if (run !== this.#run) return;
    await (this.#drawing = this.#draw(this.frame));
    this.#play(run, pause);
  }

  async #play(run, pause) {
    await sleep(pause);
    let [seconds, before] = [this.main.times[this.frame], performance.now()];
    while (run === this.#run && this.#playing && this.main.tackle) {
      const now = await new Promise(requestAnimationFrame);
      if (run !== this.#run || !this.main.tackle) return;
      // A slow frame holds the film up, so that none of the action is skipped.
      const passed = (Math.min(Math.max(now - before, 0), 34) / 1000) * SPEEDS[this.#speed];
      const [first, last] = this.#bounds(seconds);
      [seconds, before] = [seconds + passed > last ? first : seconds + passed, now];
      const frame = this.main.frameAt(seconds);
      if (frame !== this.frame) await this.#draw(frame, run);
    }
  }

  // The loop around contact, unless the film is outside it.
  #bounds(seconds) {
    const { times, tackle, anchor } = this.main;
    const loops = this.#looping && this.main.contactOf(tackle) !== null;
    const reach = loops && Math.abs(seconds - times[anchor]) <= LOOP_SECONDS + 0.05 ? LOOP_SECONDS : Infinity;
    return [Math.max(times[anchor] - reach, times[0]), Math.min(times[anchor] + reach, times.at(-1))];
  }

  // A frame of a run that has ended meanwhile is dropped, so that a pause keeps what was on the screen.
  async #draw(frame, run = null) {
    const [main, pinned] = [this.main, this.#pinned];
    if (!main.tackle) return;
    const wanted = [[main, frame]];
    if (pinned.tackle && !pinned.figure.hidden) {
      wanted.push([pinned, pinned.frameAt(pinned.times[pinned.anchor] + main.times[frame] - main.times[main.anchor])]);
    }
    const draws = await Promise.all(wanted.map(([screen, at]) => screen.prepare(at, this.shows)));
    if (run !== null && run !== this.#run) return;
    if (run !== null) this.frame = frame;
    draws.forEach((draw) => draw());
    $("#scrub").value = this.frame;
  }

  // The frames just after contact, the next tackle's contact, and then the whole loop, in the order in which they decode.
  async #preload(id) {
    if (this.main.tackle?.id !== id) return;
    const { anchor, times } = this.main;
    const [first, last] = [-LOOP_SECONDS, LOOP_SECONDS].map((reach) => this.main.frameAt(times[anchor] + reach));
    const near = Math.min(anchor + 8, last);
    const span = (from, to) => Array.from({ length: to - from + 1 }, (_, index) => from + index);
    const own = (frame) => () => this.main.picture(frame, this.shows.zoom);
    const next = () => this.main.picture(this.upcoming.contact_frame ?? 0, this.shows.zoom, this.upcoming);
    for (const load of [...span(anchor, near).map(own), next, ...span(first, last).map(own)]) {
      if (this.main.tackle?.id !== id) return;
      if (load !== next || this.upcoming) await load().catch(() => {});
    }
  }

  #hasLayer(layer) {
    return this.main.layers[layer] || (!this.#pinned.figure.hidden && this.#pinned.layers[layer]);
  }

  async #loadLayers() {
    await Promise.all([this.main.loadOverlay(), this.#pinned.loadOverlay()]);
    this.#showControls();
  }

  #showControls() {
    $("#play span").textContent = this.#playing ? "Pause" : "Play";
    $("#speed span").textContent = `Speed ${SPEEDS[this.#speed]}×`;
    $("#loop").ariaPressed = this.#looping;
    for (const [layer, isEnabled] of Object.entries(this.shows)) {
      const isAvailable = this.#hasLayer(layer);
      Object.assign($(`#${layer}`), { disabled: !isAvailable, ariaPressed: isAvailable && isEnabled });
    }
    $("#pin").ariaPressed = !this.#pinned.figure.hidden;
  }
}
