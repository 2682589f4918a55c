// No two actions in view share a colour, and an action keeps its own for as long as it stays in view.

import { END } from "./dom.js";

// The first are after Okabe and Ito, lightened to carry dark text. Colour is never the only cue.
const PALETTE = [
  "#f2b134", "#6cc0f0", "#45c4a0", "#e59cc4", "#f0e45c", "#8fa2f5", "#f58d5c", "#b5dc8a",
  "#c9a98a", "#9fe3e3", "#c9a0f0", "#f28b95", "#a9b85a", "#ffd3a8", "#5fb0bd", "#dcd0ff",
];
const NEUTRAL = { [END]: "#99a3b8", SIL: "#d5dae4", background: "#c3c9c4" };
const GOLDEN_ANGLE = 137.5;

const given = new Map();
const byLastUse = new Set(PALETTE);
let inView = new Set();

export function assignColours(actions) {
  const wanted = [...new Set(actions)].filter((action) => !Object.hasOwn(NEUTRAL, action));
  const taken = new Set();
  const take = (action, colour) => {
    given.set(action, colour);
    taken.add(colour);
    byLastUse.delete(colour);
    byLastUse.add(colour);
  };
  const newcomers = [];
  for (const action of wanted.sort((a, b) => inView.has(b) - inView.has(a))) {
    if (given.has(action) && !taken.has(given.get(action))) take(action, given.get(action));
    else newcomers.push(action);
  }
  for (const action of newcomers) {
    const free = (colours) => colours.find((colour) => !taken.has(colour));
    take(action, free([...byLastUse].filter((colour) => PALETTE.includes(colour))) ?? free([...byLastUse]) ?? another());
  }
  inView = new Set(wanted);
}

export function colourOf(action) {
  return Object.hasOwn(NEUTRAL, action) ? NEUTRAL[action] : given.get(action);
}

function another() {
  return `oklch(${byLastUse.size % 2 ? 0.72 : 0.88} 0.1 ${byLastUse.size * GOLDEN_ANGLE})`;
}
