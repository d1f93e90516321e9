// Elements. Text enters the page only as text nodes, so a file name or a cell is never markup.

export const $ = (selector) => document.querySelector(selector);

const shown = (children) => children.flat().filter((child) => child || child === 0);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...shown(children));
  return made;
}

export const fill = (selector, ...children) => $(selector).replaceChildren(...shown(children));
export const button = (text, onclick, properties = {}) => element("button", { type: "button", onclick, ...properties }, text);
export const quiet = (...children) => element("span", { className: "quiet" }, ...children);
export const row = (cells, tag = "td") => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
export const table = (headers, rows) => element("table", {}, element("thead", {}, row(headers, "th")), element("tbody", {}, rows.map((cells) => row(cells))));

// Options are replaced only if they have changed, so that a menu which is open stays open.
export function offer(select, options, chosen) {
  const source = JSON.stringify(options);
  if (select.offered !== source) select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.offered = source;
  if (chosen !== undefined) select.value = chosen;
}

export function complain(message) {
  Object.assign($("#problem"), { textContent: message, hidden: !message });
}

// Resolves to whether the person agreed. Escape, and the button that has the focus, both decline.
export function ask(title, children, yes) {
  const dialog = $("#question");
  const answers = [button(yes ? "Cancel" : "Close", () => dialog.close(), { autofocus: true }), yes && button(yes, () => dialog.close("yes"), { className: "danger" })];
  fill("#question", element("h2", {}, title), children, element("div", { className: "buttons" }, answers));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
