// Someone else's stream, as its sender gets it.

import { AlertLog } from "./alerts.js";
import { follow } from "./foreact.js";
import { extend } from "./spans.js";

const DEFAULT_QUANTILES = [0.1, 0.5, 0.9];
const SPANS_KEPT = 1024;

export class Following {
  status = "waiting";
  failure = null;
  alerts = new AlertLog();

  #models;
  #stop = new AbortController();
  #activity;
  #question = {};
  #past = [];
  #prediction = null;

  /** `models()` gives the entries of `/models`. */
  constructor({ stream, server, models, onchange }) {
    this.stream = stream;
    this.#models = models;
    this.#run(server, onchange)
      .catch((error) => (this.failure = error))
      .then(onchange);
  }

  get model() {
    return this.#models().find(({ name }) => name === this.#prediction?.model);
  }

  get watches() {
    return this.#question.watch ?? [];
  }

  get scene() {
    if (!this.#prediction) return null;
    const asked = Math.max(...[this.#question.horizon ?? this.model?.max_horizon ?? 0].flat());
    return {
      ...this.#prediction,
      recognised: this.model?.input === "features",
      past: this.#past,
      horizon: this.#prediction.timeline?.at(-1).end,
      reach: asked,
      quantiles: this.#question.quantiles ?? DEFAULT_QUANTILES,
      hindsight: [],
    };
  }

  refresh() {}

  close() {
    this.#stop.abort();
  }

  async #run(server, onchange) {
    const onstatus = (status) => onchange((this.status = status));
    const onpast = (past) => onchange(this.#catchUp(past));
    for await (const prediction of follow({ ...server, stream: this.stream, signal: this.#stop.signal, onpast, onstatus })) {
      const start = this.#past.at(-1)?.end ?? this.#prediction?.observed ?? prediction.observed;
      if (prediction.observed > start) extend(this.#past, { action: prediction.current.action, start, end: prediction.observed });
      this.#past.splice(0, this.#past.length - SPANS_KEPT);
      this.#prediction = prediction;
      this.alerts.add(prediction);
      onchange();
    }
  }

  /** A replica that took the stream over knows less of its past than was seen here before. */
  #catchUp({ activity, segments, question, raised, prediction }) {
    const same = activity === this.#activity && (activity || segments[0]?.start > 0);
    const known = segments[0]?.start ?? Infinity;
    const older = (same ? this.#past : []).filter(({ start }) => start < known);
    this.#past = [...older.map((span) => ({ ...span, end: Math.min(span.end, known) })), ...segments].reduce(extend, []);
    this.#prediction = prediction ?? (same ? this.#prediction : null);
    [this.#activity, this.#question] = [activity, question];
    if (!same) {
      this.alerts = new AlertLog();
      this.alerts.add(prediction);
    }
    this.alerts.raised = new Set(raised);
  }
}
