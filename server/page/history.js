// What a stream has seen and predicted, step by step, in seconds from its start.

export class History {
  #steps = [];
  #reach;

  /** Steps more than `reach` seconds old are forgotten. */
  constructor(reach) {
    this.#reach = reach;
  }

  /** `action` went on from `start` to `end`, and `timeline` was predicted then. */
  add({ start, end, action, timeline }) {
    this.#steps.push({ start, end, action, timeline });
    while (this.#steps[0].end < end - this.#reach) this.#steps.shift();
  }

  /** Spans of what happened. */
  observed() {
    return joined(this.#steps);
  }

  /** Spans of what was predicted `lead` seconds before each moment, and where that was wrong. */
  hindsight(lead) {
    const foreseen = [];
    const misses = [];
    let judged = 0;
    let later = 0;
    for (const { start, end, timeline } of this.#steps) {
      const middle = lead - Math.min(end - start, lead) / 2;
      const action = timeline.find((span) => span.end > middle)?.action;
      if (action === undefined) continue;
      const span = { start: start + lead, end: end + lead, action };
      foreseen.push(span);
      while (this.#steps[later]?.end <= end + middle) later += 1;
      if (later === this.#steps.length) continue;
      judged += 1;
      if (this.#steps[later].action !== action) misses.push({ ...span, action: null });
    }
    const right = judged ? 1 - misses.length / judged : null;
    return { foreseen: joined(foreseen), misses: joined(misses), right };
  }
}

function joined(steps) {
  const spans = [];
  for (const { start, end, action } of steps) {
    const last = spans.at(-1);
    if (last && last.action === action && start - last.end < 1e-6) last.end = end;
    else spans.push({ start, end, action });
  }
  return spans;
}
