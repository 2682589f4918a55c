// What a model predicted some steps before each moment, beside what then happened.

import { extend } from "./spans.js";

const STEPS_AHEAD = [10, 30];

export class Hindsight {
  #guesses = new Map();
  #step;
  #ahead;

  constructor({ step, max_horizon }) {
    this.#step = step;
    this.#ahead = STEPS_AHEAD.filter((steps) => steps * step <= max_horizon);
    /** How many of the newest steps are judged. */
    this.reach = Math.ceil((2 * max_horizon) / step);
    /** What to ask at every step. It does not follow the page's horizon. */
    const horizon = this.#ahead.length ? this.#ahead.map((steps) => steps * step) : max_horizon;
    this.question = { output: "at", top_k: 1, horizon };
  }

  /** Keep the answer to `question` that came after step `index`. */
  add(index, { at }) {
    this.#guesses.set(index, at.map(({ actions }) => actions[0].action));
    for (const old of this.#guesses.keys()) {
      if (old > index - 2 * this.reach) break;
      this.#guesses.delete(old);
    }
  }

  /** The rows after `count` steps. `truth` holds each step's action; with none, nothing is judged. */
  rows(count, truth) {
    return this.#ahead.map((ahead, column) => {
      const row = { lead: ahead * this.#step, foreseen: [], misses: [] };
      let [judged, right] = [0, 0];
      for (let index = Math.max(count - this.reach, 0); index < count; index += 1) {
        const [action, later] = [this.#guesses.get(index)?.[column], index + ahead];
        if (action === undefined) continue;
        const span = { start: later * this.#step, end: (later + 1) * this.#step };
        extend(row.foreseen, { ...span, action });
        if (later >= truth.length) continue;
        judged += 1;
        if (truth[later] === action) right += 1;
        else extend(row.misses, { ...span, action: null });
      }
      return { ...row, right: judged ? right / judged : null };
    });
  }
}
