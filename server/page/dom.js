// Names come from bundles and files, so they only ever enter the page as text nodes.

// After Okabe and Ito, lightened to carry dark text. Colour is never the only cue.
const PALETTE = [
  "#f2b134", "#6cc0f0", "#45c4a0", "#e59cc4", "#f0e45c",
  "#8fa2f5", "#f58d5c", "#b5dc8a", "#c9a98a", "#9fe3e3",
];
const NEUTRAL = { "<end>": "#aab2c3", SIL: "#ccd2de", background: "#ccd2de" };
const colours = new Map();
const byLastUse = new Set(PALETTE);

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

/** A new action takes the colour that has been out of sight longest, so neighbours differ. */
export function colourOf(action) {
  if (Object.hasOwn(NEUTRAL, action)) return NEUTRAL[action];
  const [unused] = byLastUse;
  const colour = colours.get(action) ?? unused;
  colours.set(action, colour);
  byLastUse.delete(colour);
  byLastUse.add(colour);
  return colour;
}

export function swatch(selector, action) {
  return element(`${selector}.swatch`, { colour: colourOf(action) }, action);
}

export const percent = (share) => `${Math.round(share * 100)}%`;
export const seconds = (time) => `${Math.abs(time) < 1 ? +time.toFixed(2) : Math.round(time)}\u00a0s`;
export const clock = (time) => `${Math.floor(time / 60)}:${`${Math.floor(time % 60)}`.padStart(2, "0")}`;
