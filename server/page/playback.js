// One model's answers about the page's past. They follow from that past alone, so a playback can
// be thrown away and made anew.

import { AlertLog } from "./alerts.js";
import { Stream } from "./foreact.js";
import { Hindsight } from "./hindsight.js";
import { extend } from "./spans.js";

const QUANTILES = [0.1, 0.5, 0.9];
const MOST_COUNTDOWNS = 64;
const STEPS_ALERTED = 64;
const STEPS_A_TURN = 128;
const NUMBERS_A_CALL = 1 << 18;

export class Playback {
  status = "connected";
  /** Why the model cannot take the past, or why its stream stopped. */
  failure = null;
  alerts = new AlertLog();

  #settings;
  #onchange;
  #read = null;
  #present;
  #review;
  #hindsight;
  #answers = null;
  #asked = "";
  /** Each step's action, where the past is of labels. A model's own guesses are no truth to score it by. */
  #truth = [];
  #observed = [];
  #recognised = [];
  #reviewed = false;

  /** `settings` is `{horizon, watches}`. Call `refresh` when it or the past has changed. */
  constructor({ past, model, server, settings, onchange }) {
    this.model = model;
    this.#settings = settings;
    this.#onchange = onchange;
    this.#hindsight = new Hindsight(model);
    // What is played here is invented or a replay, so it must stay out of the server's dataset.
    const opening = { ...server, model: model.name, fps: 1 / model.step, record: false, timeout: Infinity };
    if (model.input === "features") opening.pooled = true;
    const onstatus = (status) => {
      this.status = status === "reconnecting" ? status : "connected";
      onchange();
    };
    // One stream hurries to now, while the other goes through every step for the rows of hindsight.
    this.#present = new Cursor(new Stream({ ...opening, ...this.#questions().timeline, onstatus }), model);
    this.#review = new Cursor(new Stream({ ...opening, ...this.#hindsight.question }), model);
    past.readerFor(model).then(
      (read) => {
        this.#read = read;
        this.refresh();
        onchange();
      },
      (error) => this.#fail(error),
    );
  }

  /** Whether the model is known to take the past. */
  get fits() {
    return this.#read !== null;
  }

  /** Whether the model is known not to take it. */
  get unfit() {
    return Boolean(this.failure) && !this.fits && !this.failure.temporary;
  }

  /** The watches that this model can keep. */
  get watches() {
    const { outputs, actions, parallel, max_horizon } = this.model;
    const known = (action) => actions.includes(action) || parallel.includes(action);
    const fit = (watch) => outputs.includes("when") && watch.lead <= max_horizon && watch.actions.every(known);
    return this.#settings.watches.filter(fit);
  }

  /** What to draw: only steps that the server has answered. */
  get scene() {
    if (!this.#answers) return null;
    const { count, timeline, outlook, reach } = this.#answers;
    const { observed, current } = outlook;
    const recognised = this.model.input === "features" || this.#truth.length < count;
    const past = (recognised ? this.#recognised : this.#observed).filter(({ start }) => start < observed);
    // The newest step may not be reviewed yet, and an unfinished one never is.
    const start = Math.max(past.at(-1)?.end ?? 0, observed - this.model.step);
    if (start < observed - 1e-6) extend(past, { action: current.action, start, end: observed });
    const rows = this.#hindsight.rows(count, this.#truth);
    return {
      ...outlook,
      recognised,
      past,
      timeline,
      horizon: timeline.at(-1).end,
      reach,
      quantiles: QUANTILES,
      hindsight: this.#reviewed ? rows : rows.map((row) => ({ ...row, right: null })),
    };
  }

  refresh() {
    if (!this.fits || this.failure) return;
    this.#present.work(() => this.#answerNow()).catch((error) => this.#fail(error));
    this.#review.work(() => this.#reviewSteps()).catch((error) => this.#fail(error));
  }

  close() {
    this.#present.stream.close();
    this.#review.stream.close();
  }

  #fail(error) {
    if (error.code === "closed") return;
    this.failure = error;
    this.close();
    this.#onchange();
  }

  /** The timeline follows the page's horizon. Countdowns look as far as they can, so that none is cut short. */
  #questions() {
    const { outputs, max_horizon } = this.model;
    const horizon = Math.min(this.#settings.horizon, max_horizon);
    const watch = this.watches.length ? this.watches : undefined;
    const outlook = outputs.includes("when")
      ? { output: ["when", "next"], horizon: max_horizon, top_k: MOST_COUNTDOWNS, quantiles: QUANTILES, watch }
      : { output: "set", horizon, top_k: MOST_COUNTDOWNS };
    return { timeline: { output: "timeline", horizon, watch }, outlook };
  }

  async #answerNow() {
    const { steps, partial } = this.#read();
    const [count, questions] = [steps.length, this.#questions()];
    const asked = JSON.stringify([count, !partial, questions]);
    if (asked === this.#asked || !(count || partial)) return false;
    const { stream } = this.#present;
    const answers = await Promise.all([
      ...this.#present.send(steps, count - STEPS_ALERTED, count),
      stream.query({ ...questions.outlook, partial }),
      stream.query({ ...questions.timeline, partial }),
    ]);
    for (const answer of answers) this.alerts.add(answer);
    this.alerts.keep(questions.outlook.watch ?? []);
    for (let index = this.#truth.length; index < count && !(steps[0] instanceof Float32Array); index += 1) {
      const action = [steps[index]].flat().find((name) => this.model.actions.includes(name));
      this.#truth.push(action);
      extend(this.#observed, { action, ...this.#times(index) });
    }
    const [outlook, { timeline }] = answers.slice(-2);
    this.#answers = { count, timeline, outlook, reach: questions.outlook.horizon };
    this.#asked = asked;
    this.#onchange();
    return true;
  }

  async #reviewSteps() {
    const { steps } = this.#read();
    const [count, first] = [steps.length, Math.max(this.#review.sent, steps.length - this.#hindsight.reach)];
    if (first === count) return false;
    for (const answer of await Promise.all(this.#review.send(steps, first, Math.min(first + STEPS_A_TURN, count)))) {
      const index = answer.frames - 1;
      this.#hindsight.add(index, answer);
      extend(this.#recognised, { action: answer.current.action, ...this.#times(index) });
    }
    // A score of only the oldest steps would mislead.
    this.#reviewed ||= this.#review.sent === count;
    this.#onchange();
    return true;
  }

  #times(index) {
    return { start: index * this.model.step, end: (index + 1) * this.model.step };
  }
}

/** A stream, and how many steps it was sent. */
class Cursor {
  sent = 0;
  #busy = false;
  #again = false;
  #most;

  constructor(stream, { feature_dim, statistics }) {
    this.stream = stream;
    this.#most = Math.ceil(NUMBERS_A_CALL / (feature_dim * statistics.length));
  }

  /** Send the steps before `stop`: in bulk up to `singly`, and from there one a call. */
  send(steps, singly, stop) {
    const calls = [];
    const numbers = (index) => steps[index] instanceof Float32Array;
    while (this.sent < stop) {
      const begin = this.sent;
      do this.sent += 1;
      while (this.sent < Math.min(singly, begin + this.#most) && numbers(this.sent) === numbers(begin));
      calls.push(this.stream.send({ [numbers(begin) ? "features" : "labels"]: steps.slice(begin, this.sent) }));
    }
    return calls;
  }

  /** Repeat `turn` until it finds nothing to do, and never run two at once. */
  async work(turn) {
    this.#again = true;
    if (this.#busy) return;
    this.#busy = true;
    while (this.#again) {
      this.#again = false;
      if (await turn()) this.#again = true;
    }
    this.#busy = false;
  }
}
