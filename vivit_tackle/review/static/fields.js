// The fields that are typed into. What is typed belongs to the tackles that were open then, and outlasts a reload.

import { $ } from "./dom.js";
import { edit, page, sendNow } from "./edits.js";
import { nameOf, season } from "./season.js";

const TEXTS = { athlete: (tackle) => nameOf(tackle.athlete), session: (tackle) => tackle.session, notes: (tackle) => tackle.notes, rate: (tackle) => tackle.rate };

const values = ({ field, text, seen, page }) => ({ page, seen, ...(field === "rate" ? { rate: text.trim() ? Number(text.replace(",", ".")) || 0 : null } : { text }) });

export class Fields {
  #draft = null;
  #tackle = null;

  // `chosen` gives a function that gives the ids of the tackles which are open now.
  constructor(chosen) {
    for (const field of Object.keys(TEXTS)) {
      const input = $(`#${field}`);
      input.addEventListener("input", () => {
        const { ids = chosen(), seen = season.revision } = this.#draft?.field === field ? this.#draft : {};
        this.#keep({ field, text: input.value, page, seen, ids });
      });
      input.addEventListener("blur", () => this.#draft?.isRefused || this.save());
      input.addEventListener("keydown", (event) => {
        // In a note, Enter starts a line. If it left the field, the rest of the note would be taken for keys.
        const isDone = field === "notes" ? event.key === "Escape" || (event.key === "Enter" && (event.ctrlKey || event.metaKey)) : event.key === "Enter";
        if ((!isDone && event.key !== "Escape") || event.isComposing) return;
        event.preventDefault();
        if (!isDone) this.#keep(null);
        this.save();
        input.blur();
        if (!isDone) this.show(this.#tackle);
      });
    }
    addEventListener("pagehide", () => this.#draft && !this.#draft.isRefused && sendNow(this.#draft.field, this.#draft.ids(), values(this.#draft)));
  }

  // Saves what was being typed when the page was last left.
  recover() {
    const draft = JSON.parse(sessionStorage.getItem("draft"));
    this.#keep(draft && !draft.isRefused ? { ...draft, ids: () => draft.ids } : null);
    this.save();
  }

  // What is being typed goes to this tackle instead.
  follow(id) {
    if (this.#draft) this.#keep({ ...this.#draft, ids: () => [id] });
  }

  // For when another tackle is opened. A refused text is not sent again unasked.
  leave() {
    if (this.#draft?.isRefused) this.#keep(null);
    this.save();
  }

  async save() {
    const [draft, stored] = [this.#draft, sessionStorage.getItem("draft")];
    if (!draft) return;
    this.#draft = null;
    const isSaved = await edit(draft.field, draft.ids, values(draft));
    if (sessionStorage.getItem("draft") === stored) sessionStorage.removeItem("draft");
    const tackle = season.byId.get(this.#tackle?.id);
    if (!isSaved) {
      const now = season.byId.get(draft.ids()[0]);
      $("#problem").append(`\nYou typed “${draft.text}”. It is now “${(now && TEXTS[draft.field](now)) ?? ""}”.`);
      // It stays in its field, to be mended or sent again.
      if (!this.#draft && tackle && tackle === now) this.#keep({ ...draft, seen: season.revision, isRefused: true });
    }
    if (tackle) this.show(tackle);
  }

  show(tackle) {
    this.#tackle = tackle;
    for (const [field, textOf] of Object.entries(TEXTS)) {
      const [input, isDraft] = [$(`#${field}`), this.#draft?.field === field];
      const text = isDraft ? this.#draft.text : `${textOf(tackle) ?? ""}`;
      input.classList.toggle("refused", Boolean(isDraft && this.#draft.isRefused));
      if (input.value === text) continue;
      input.value = text;
      if (document.activeElement === input) input.select();
    }
  }

  #keep(draft) {
    this.#draft = draft;
    sessionStorage.setItem("draft", JSON.stringify(draft && { ...draft, ids: draft.ids() }));
  }
}
