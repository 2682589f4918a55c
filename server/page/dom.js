// Names come from bundles, files and streams, so they only ever enter the page as text nodes.

export const END = "<end>";
const MEANINGS = { [END]: "the activity is over", SIL: "no action", background: "no action" };

export const $ = (id) => document.getElementById(id);

/** `element("li.miss", {left: "4%"}, "text")`: a tag with classes, CSS variables and children. */
export function element(selector, variables, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(variables)) node.style.setProperty(`--${name}`, value);
  node.append(...children);
  return node;
}

/** An action's name, and its meaning where the name does not tell. */
export function explained(action) {
  return Object.hasOwn(MEANINGS, action) ? [action, element("small", {}, ` (${MEANINGS[action]})`)] : [action];
}

/** Text that is the same is left alone, so that it stays selected and is not read out again. */
export function write(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

export const percent = (share) => `${Math.round(share * 100)}%`;
export const rounded = (time) => (Math.abs(time) < 1 ? +time.toFixed(1) : Math.round(time));
export const seconds = (time) => `${rounded(time)}\u00a0s`;
export const exactSeconds = (time) => `${+time.toFixed(2)}\u00a0s`;
export const clock = (time) => `${Math.floor((time + 1e-6) / 60)}:${`${Math.floor((time + 1e-6) % 60)}`.padStart(2, "0")}`;
