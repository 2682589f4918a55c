// What the person has done so far. It is kept in seconds and belongs to no model, so a switch of
// model cannot change it, and it only ever grows.

import { readSteps, vocabularyOf } from "./foreact.js";

const SLACK = 1e-6;

/** First a script, if it has one, and then the labels that were picked by hand. */
export class Past {
  #picks = [];

  /** A script is `{name, seconds, read}`, and `read(model)` gives `{steps, partial}`. */
  constructor(script = null, seconds = 0) {
    this.script = script;
    this.seconds = seconds;
  }

  /** The label that goes on until another is picked. */
  get held() {
    return this.#picks.at(-1)?.label;
  }

  get ended() {
    return !this.held && this.seconds >= (this.script?.seconds ?? 0) - SLACK;
  }

  advance(step) {
    const next = (wholeSteps(this.seconds, step) + 1) * step;
    this.seconds = this.held ? next : Math.min(next, this.script?.seconds ?? 0);
  }

  /** A pick takes a step at once, so that the next cannot replace it. */
  pick(label, step) {
    this.#picks.push({ label, start: this.seconds });
    this.advance(step);
  }

  /** A function that gives the `{steps, partial}` of `model` up to now. It throws if they cannot be its input. */
  async readerFor(model) {
    checkLabels(this.#picks.flatMap(({ label }) => label), model);
    const script = (await this.script?.read(model)) ?? { steps: [] };
    const steps = [];
    return () => {
      while (steps.length < wholeSteps(this.seconds, model.step)) {
        const end = (steps.length + 1) * model.step - SLACK;
        const step = this.#picks.findLast(({ start }) => start < end)?.label ?? script.steps[steps.length];
        if (step === undefined) break;
        steps.push(step);
      }
      return { steps, partial: (this.ended && script.partial) || undefined };
    };
  }
}

/** The script of one label a second. */
export function labelScript(name, labels) {
  const read = (model) => {
    checkLabels(labels, model);
    const length = wholeSteps(labels.length, model.step);
    return { steps: Array.from({ length }, (_, index) => labels[Math.ceil((index + 1) * model.step - SLACK) - 1]) };
  };
  return { name, seconds: labels.length, read };
}

/** The script of a file. The server reads it anew for each model, which may want other columns or steps. */
export async function fileScript(file, fps, server, first) {
  const versions = new Map();
  const read = async ({ name, version }) => {
    if (!versions.has(version)) {
      const { labels, features, partial, notes } = await readSteps({ ...server, file, fps, model: name });
      versions.set(version, { steps: labels ?? features.map((row) => Float32Array.from(row)), partial, notes });
    }
    return versions.get(version);
  };
  const { steps, partial, notes } = await read(first);
  return { name: file.name, seconds: steps.length * first.step + (partial?.seconds ?? 0), read, notes };
}

function checkLabels(labels, model) {
  const known = new Set(vocabularyOf(model));
  const unknown = labels.find((label) => !known.has(label));
  if (unknown === undefined) return;
  throw new Error(known.size ? `it has no action “${unknown}”` : "it takes features, not action names");
}

function wholeSteps(seconds, step) {
  return Math.floor(seconds / step + SLACK);
}
