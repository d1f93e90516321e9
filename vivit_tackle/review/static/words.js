// How times, counts, names and a tackle's values are put into words.

export const SCORES = [
  "The crown of the head leads, with hardly any shoulder.",
  "The head still makes contact, and the arms are idle.",
  "The head is clear and to the side. The top of the shoulder strikes.",
  "Head and eyes are clear throughout. The chest strikes and the arms wrap.",
];
export const CLASSES = ["safe", "risky"];
export const FIELDS = { contact: "contact", class: "label", athlete: "athlete", session: "session", notes: "note", point: "athlete's place", rate: "filming rate", removal: "tackle" };

export const byName = new Intl.Collator(undefined, { numeric: true }).compare;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const labelOf = (label, score) => CLASSES[label] + (score === null ? "" : `, SATT-3 ${score}`);

export function clock(seconds) {
  const hundredths = Math.round(100 * seconds);
  return `${Math.floor(hundredths / 6000)}:${((hundredths % 6000) / 100).toFixed(2).padStart(5, "0")}`;
}

export function place({ contact_frame: frame, contact_seconds: seconds }) {
  return seconds !== null ? clock(seconds) : frame !== null ? `frame ${frame}` : "";
}

export const title = (tackle) => (tackle ? [tackle.video, place(tackle)].filter(Boolean).join(" at ") : "a deleted tackle");

// A field's value, as the log and the conflicts give it.
export function valueOf(field, [first, second]) {
  if (field === "removal") return first ? "removed" : "there";
  if (field === "contact" && first === null && second !== null) return clock(second);
  if (first === null) return "empty";
  if (field === "contact") return `frame ${first}`;
  if (field === "point") return `${percent(first)} across, ${percent(second)} down`;
  return field === "class" ? labelOf(first, second) : `“${first}”`;
}

// For each name that is too long, the part in which it differs from those most like it.
export function shortNames(names, most) {
  const sorted = [...new Set(names)].sort();
  const shared = (one, other = "") => {
    let length = 0;
    while (length < one.length && one[length] === other[length]) length++;
    return length;
  };
  const short = (name, index) => {
    if (name.length <= most) return name;
    const differs = Math.max(shared(name, sorted[index - 1]), shared(name, sorted[index + 1]));
    if (differs < most / 2) return `${name.slice(0, most - 9)}…${name.slice(-8)}`;
    const start = Math.min(differs - 8, name.length - most + 1);
    return `…${name.slice(start, start + most - 1)}${start + most - 1 < name.length ? "…" : ""}`;
  };
  // Names that differ in two places show both.
  const shorts = sorted.map(short);
  const alike = new Map();
  shorts.forEach((each, index) => alike.set(each, [...(alike.get(each)?.slice(0, 1) ?? []), sorted[index]]));
  const apart = (name, index) => {
    const [first, last] = alike.get(shorts[index]);
    const differs = last && shared(first, last);
    return last ? `…${name.slice(Math.max(differs - 4, 0), differs + 2)}…${shorts[index].replace(/^…|…$/g, "").slice(-12)}` : shorts[index];
  };
  return new Map(sorted.map((name, index) => [name, apart(name, index)]));
}
