// Plays a source to the server, a step at a time, and keeps the answers.

import { Stream } from "./foreact.js";
import { History } from "./history.js";

const UPCOMING = 5;
const STEPS_RETRACED = 120;

/** A source is `{name, fps, frames}`. After its frames, one that has a `held` label repeats it. */
export class Player {
  position = 0;
  timeline = null;
  upcoming = null;

  #settings;
  #stream;
  #onchange;
  #wake = () => {};
  #closed = false;

  /** `settings` is `{horizon, speed, playing}`; call `refresh` after changing it. */
  constructor({ model, key, source, settings, onchange, onstatus }) {
    this.model = model;
    this.source = source;
    this.history = new History(2 * model.max_horizon);
    this.#settings = settings;
    this.#onchange = onchange;
    // What is played here is invented or a replay, so it must stay out of the server's dataset.
    const opening = { key, model: model.name, fps: source.fps, record: false, timeout: Infinity, onstatus };
    this.#stream = new Stream({ ...opening, ...this.#question("timeline") });
  }

  get ended() {
    const { frames, held } = this.source;
    return this.#closed || (held === undefined && this.position >= frames.length);
  }

  /** The action now: the label that was sent, or else the one that the model recognised. */
  get action() {
    const frame = this.source.frames[this.position - 1];
    return typeof frame === "string" ? frame : this.timeline.current.action;
  }

  /** Hurry to frame `position`, then play until closed. */
  async run(position) {
    const { step } = this.model;
    const retraceFrom = position - STEPS_RETRACED * step * this.source.fps;
    while (this.position < retraceFrom) await this.#send(this.#stepFrames() * 8);
    do await this.#advance();
    while (this.position < position && !this.ended);

    let stepped = performance.now();
    while (!this.#closed) {
      await this.#answer();
      if (this.#closed) return;
      this.#onchange(this);
      const due = stepped + (1000 * step) / this.#settings.speed;
      const moving = this.#settings.playing && !this.ended;
      if (moving && performance.now() >= due) {
        stepped = performance.now();
        await this.#advance();
      } else {
        await new Promise((wake) => {
          const timer = moving && setTimeout(wake, due - performance.now() + 1);
          this.#wake = () => wake(clearTimeout(timer));
        });
      }
    }
  }

  /** From now on the source is `label`, until another is held. */
  hold(label) {
    const { fps, frames, held } = this.source;
    this.source = { fps, frames: held === undefined ? frames.slice(0, this.position) : frames, held: label };
  }

  refresh() {
    this.#wake();
  }

  close() {
    this.#closed = true;
    this.#stream.close();
    this.#wake();
  }

  #stepFrames() {
    const rate = this.source.fps * this.model.step;
    const next = Math.floor(this.position / rate + 1e-9) + 1;
    return Math.max(Math.ceil(next * rate - 1e-9) - this.position, 1);
  }

  async #send(count) {
    const { frames, held } = this.source;
    while (held !== undefined && frames.length < this.position + count) frames.push(held);
    const sent = frames.slice(this.position, this.position + count);
    this.position += sent.length;
    return this.#stream.send(typeof sent[0] === "string" ? { labels: sent } : { features: sent });
  }

  async #advance() {
    const start = this.position / this.source.fps;
    const answer = await this.#send(this.#stepFrames());
    // The two questions take turns at being the standing one, which saves a message a step.
    this.upcoming = answer?.set && this.upcoming ? { ...answer, horizon: this.upcoming.horizon } : null;
    this.timeline = answer?.timeline ? answer : await this.#stream.query(this.#question("timeline"));
    const { observed: end, timeline } = this.timeline;
    this.history.add({ start, end, action: this.action, timeline });
  }

  /** Bring both answers up to the horizon, which may move meanwhile. */
  async #answer() {
    for (;;) {
      const { horizon } = this.#settings;
      if (Math.abs(this.timeline.timeline.at(-1).end - horizon) > 1e-6) {
        this.timeline = await this.#stream.query(this.#question("timeline"));
      } else if (this.upcoming?.horizon !== horizon) {
        this.upcoming = { ...(await this.#stream.query(this.#question("set"))), horizon };
      } else {
        return;
      }
    }
  }

  #question(output) {
    return { horizon: this.#settings.horizon, output, top_k: output === "set" ? UPCOMING : undefined };
  }
}
