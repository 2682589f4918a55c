// The watches, which of them are raised, and the alerts so far.

import { $, clock, element, exactSeconds, percent, write } from "./dom.js";

const LOGGED = 5;

export class AlertLog {
  raised = new Set();
  /** Newest first. */
  entries = [];

  add(prediction) {
    for (const alert of prediction?.alerts ?? []) {
      this.raised[alert.state === "raised" ? "add" : "delete"](alert.name);
      this.entries = [{ ...alert, observed: prediction.observed }, ...this.entries].slice(0, LOGGED);
    }
  }

  /** A watch that was removed is no longer raised. */
  keep(watches) {
    this.raised = new Set(watches.map(({ name }) => name).filter((name) => this.raised.has(name)));
  }
}

/** Without `onremove`, the watches are someone else's. */
export function drawAlerts({ watches, alerts: { raised, entries } }, onremove) {
  // Rows are made anew only when they change, or a button would vanish under a click.
  const key = JSON.stringify([watches, !onremove]);
  if ($("watches").dataset.key !== key) $("watches").replaceChildren(...watches.map((watch) => watchRow(watch, onremove)));
  $("watches").dataset.key = key;
  watches.forEach(({ name }, index) => $("watches").children[index].classList.toggle("raised", raised.has(name)));

  write("raised", raised.size ? `Alert: ${[...raised].join(", ")} ${raised.size > 1 ? "are" : "is"} about to begin` : "");
  $("alerts").replaceChildren(...entries.map(entryRow));
}

function watchRow(watch, onremove) {
  const row = element("li", {}, element("span.name", {}, watch.name), element("span.lead", {}, `${exactSeconds(watch.lead)} before`));
  const remove = { type: "button", ariaLabel: `Stop watching ${watch.name}`, onclick: () => onremove(watch) };
  if (onremove) row.append(Object.assign(element("button", {}, "×"), remove));
  return row;
}

function entryRow({ observed, name, state, probability }) {
  const row = element("li", {}, element("span.time", {}, clock(observed)), element("span.name", {}, name));
  row.append(element("span.state", {}, state === "raised" ? `raised at ${percent(probability)}` : state));
  row.dataset.state = state;
  return row;
}
