// What comes next, and when. The headline is the first row of the list, so the two cannot disagree.

import { colourOf } from "./colours.js";
import { $, END, clock, element, explained, percent, rounded, seconds } from "./dom.js";

const ROWS = 5;
const UNFAMILIAR = 0.01;

/** The rows `{action, probability, low, typical, high}` of whichever outputs were asked for. A time is
 * null past the horizon, and undefined where the answer has none. */
export function outlookOf({ when, next, set, at, timeline, quantiles = [] }) {
  const middle = quantiles.reduce((best, it, index) => (Math.abs(it - 0.5) < Math.abs(quantiles[best] - 0.5) ? index : best), 0);
  const [least, most] = [Math.min, Math.max].map((extreme) => quantiles.indexOf(extreme(...quantiles)));
  const timed = (row) => ({ ...row, typical: row.seconds[middle], ...(least !== most && { low: row.seconds[least], high: row.seconds[most] }) });
  const interval = least === most ? "" : ` (${percent(quantiles[least])} to ${percent(quantiles[most])} range)`;
  const change = next && timed(next);

  if (when) {
    const rows = when.map(timed);
    const first = rows.find(({ action }) => action === next?.actions[0]?.action);
    const rest = rows.filter((row) => row !== first && row.action !== END).sort((a, b) => b.probability - a.probability);
    const soonest = rest.slice(0, first ? ROWS - 1 : ROWS).sort((a, b) => (a.typical ?? 1e30) - (b.typical ?? 1e30));
    return {
      rows: first ? [first, ...soonest] : soonest,
      title: first ? "Next" : "Soonest",
      hint: `When each begins${interval}, and how likely it is.`,
      change,
      remaining: rows.find(({ action }) => action === END),
    };
  }
  if (next) {
    const rows = next.actions.slice(0, ROWS).map((guess) => ({ ...change, ...guess }));
    return { rows, title: "Next", hint: `What follows this action, and when${interval}.`, change };
  }
  if (set) {
    const rows = set.slice(0, ROWS).map((onset) => ({ ...onset, typical: onset.start }));
    return { rows, title: "Likeliest to begin", hint: "The typical wait, and the chance within the horizon." };
  }
  if (at) {
    const rows = at.slice(0, ROWS).map(({ horizon, actions }) => ({ ...actions[0], typical: horizon }));
    return { rows, title: "Doing", hint: "The likeliest action at each horizon." };
  }
  return { rows: [], title: "Next", hint: timeline ? "The sender asks only for the timeline." : "" };
}

export function drawCountdowns({ observed, past, current, timeline, familiar, reach }, { rows, title, hint, change, remaining }) {
  // With no median, it is less likely than not to begin within the horizon.
  const wait = ({ typical, low }) => (typical === null ? (low === null ? "unlikely" : "maybe") : `in ${seconds(typical)}`);
  const length = ({ typical }) => (typical === null ? `over ${seconds(reach)}` : seconds(typical));
  const range = ({ low, high }) => {
    if (low === undefined || low === null) return "";
    return high === null ? `from ${seconds(low)}` : `${rounded(low)} to ${seconds(high)}`;
  };
  const action = (past.findLast(({ start }) => start < observed) ?? current)?.action;
  // A sender that asks only for a timeline has no list.
  const span = timeline?.find((it) => it.action !== action);
  const first = rows[0] ?? (span && { action: span.action, typical: span.start });

  $("clock").textContent = clock(observed);
  $("now").replaceChildren(...explained(action ?? "–"));
  $("now-ends").textContent = change ? `ends in ${length(change)}` : "";
  $("next").replaceChildren(...explained(first?.action ?? "–"));
  $("next-title").textContent = title;
  $("next-when").textContent = first ? [wait(first), range(first)].filter(Boolean).join(" · ") : "";
  $("unfamiliar").hidden = !(familiar < UNFAMILIAR);
  $("upcoming-hint").textContent = hint;

  $("remaining").hidden = !remaining;
  if (remaining) {
    $("remaining-time").textContent = length(remaining);
    $("remaining-range").textContent = range(remaining);
  }

  // Near times matter most, so the scale is logarithmic.
  const place = (time) => `${(100 * Math.log1p((100 * (time ?? reach)) / reach)) / Math.log1p(100)}%`;
  const item = (row) => {
    const { action, probability, typical, low = typical, high = typical } = row;
    const track = element("span.track", { low: place(low), typical: place(typical), high: place(high) });
    track.classList.toggle("unsure", typical === null);
    return element(
      "li",
      { colour: colourOf(action) },
      element("span.name.swatch", {}, ...explained(action)),
      element("span.wait", {}, wait(row)),
      element("span.chance", {}, percent(probability)),
      track,
      element("span.range", {}, range(row)),
    );
  };
  $("upcoming").replaceChildren(...rows.map(item));
}
