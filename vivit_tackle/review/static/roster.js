// The roster, from which one key or one click names the open tackles.

import { $, button, element, fill, offer } from "./dom.js";
import { roster } from "./season.js";
import { byName } from "./words.js";

const KEYS = "abcdefghijklmnopqrsuvwxy0123456789ABCDEFGHIJKLMNOPQRSUVWXY"; // T still closes it, and Z undoes

export class Roster {
  isOpen = false;
  #byKey = new Map();
  #source = "";

  constructor(onPick) {
    this.onPick = onPick;
  }

  toggle(isOpen = !this.isOpen) {
    this.isOpen = isOpen;
    $("#roster").hidden = !isOpen;
    $("#labels").hidden = isOpen;
    $("#pick").ariaPressed = isOpen;
    $("#tackles").classList.toggle("naming", isOpen);
    $("#roster h2").textContent = "Press an athlete's key";
  }

  finish() {
    $("#roster h2").textContent = "That was the last tackle";
  }

  // While it is open, the letters and digits are the athletes'. Gives whether this key was one of those.
  press({ key, shiftKey, repeat }) {
    if (!this.isOpen || key.length > 1 || !KEYS.includes(key)) return false;
    const athlete = this.#byKey.get(shiftKey ? key.toUpperCase() : key.toLowerCase());
    if (athlete && !repeat) this.onPick(athlete.name);
    return true;
  }

  // Each gets a letter of their name if one is free. Whoever joins later takes nobody's key.
  show() {
    const athletes = roster();
    if (this.#source === (this.#source = JSON.stringify(athletes))) return;
    this.#byKey.clear();
    const keys = athletes.map((athlete) => {
      const name = athlete.name.toLowerCase();
      const key = [...(name.match(/\d$/) ?? []), ...name.split(" ").map((word) => word[0]), ...name, ...KEYS].find((each) => KEYS.includes(each) && !this.#byKey.has(each));
      if (key) this.#byKey.set(key, athlete);
      return [key, athlete.name];
    });
    keys.sort(([, one], [, other]) => byName(one, other));
    const cap = (key) => element("kbd", {}, /[A-Z]/.test(key) ? `⇧${key}` : key.toUpperCase());
    fill("#roster div", keys.map(([key, name]) => button([key && cap(key), name], () => this.onPick(name))));
    offer($("#athletes-named"), keys.map(([, name]) => [name, ""]));
  }
}
