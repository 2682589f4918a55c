// Draws the past, the predicted timeline and the rows of hindsight on one time axis.

import { assignColours, colourOf } from "./colours.js";
import { $, element, exactSeconds, explained, percent, seconds } from "./dom.js";

const NOW = 0.42;
const TICKS = [0.5, 1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 1800, 3600];
const PIXELS_A_TICK = 70;
const LABEL_REACH = 18;

document.documentElement.style.setProperty("--now", percent(NOW));

/** `others` are the actions that are shown elsewhere on the page, and need a colour too. */
export function drawTimeline({ observed: now, recognised, past, timeline = [], hindsight }, horizon, others) {
  const width = horizon / (1 - NOW);
  const place = (time) => NOW + time / width;

  /** The spans that are in view, with their edges. `origin` is the time on their clock that is now. */
  const visible = (spans, origin, edge = 1) =>
    spans
      .map((span) => ({ ...span, left: Math.max(place(span.start - origin), 0), right: Math.min(place(span.end - origin), edge) }))
      .filter(({ left, right }) => right > left);

  const [observed, predicted] = [visible(past, now, NOW), visible(timeline, 0)];
  const rows = hindsight.map((row) => ({ ...row, foreseen: visible(row.foreseen, now), misses: visible(row.misses, now) }));
  const shown = new Set([observed, predicted, ...rows.map((row) => row.foreseen)].flat().map(({ action }) => action));
  assignColours([...shown, ...others]);

  $("past-title").textContent = recognised ? "Recognised" : "Observed";
  $("observed").replaceChildren(...observed.map((span) => bar(span, seconds(Math.min(span.end, now) - span.start))));
  $("predicted").replaceChildren(...predicted.map((span) => bar(span, `${percent(span.probability)} sure`)));
  $("hindsight").replaceChildren(...rows.flatMap(hindsightRow));
  $("legend").replaceChildren(...[...shown].map((name) => element("li.swatch", { colour: colourOf(name) }, ...explained(name))));
  if (rows.some((row) => row.misses.length)) $("legend").append(element("li.swatch.miss", {}, "predicted wrongly"));
  drawAxis(width, place);
}

function hindsightRow({ lead, right, foreseen, misses }) {
  const score = right === null ? [] : [": ", element("b", {}, `${percent(right)} right`)];
  const lane = element("ol.lane", {}, ...foreseen.map((span) => bar(span)), ...misses.map((span) => element("li.miss", edges(span))));
  lane.ariaHidden = "true";
  return [element("p", {}, `As predicted ${exactSeconds(lead)} before`, ...score), lane];
}

function edges({ left, right }) {
  return { left: `${100 * left}%`, width: `${100 * (right - left)}%` };
}

function bar(span, detail) {
  const { action, probability = 1 } = span;
  const item = element("li", { ...edges(span), colour: colourOf(action), chance: percent(probability) }, element("span.name", {}, action));
  if (detail) item.append(element("span.detail", {}, detail));
  item.title = detail ? `${action}, ${detail}` : action;
  return item;
}

function drawAxis(width, place) {
  const room = $("axis").clientWidth;
  const least = (width * PIXELS_A_TICK) / room;
  const gap = TICKS.find((tick) => tick >= least) ?? Math.ceil(least);
  const ticks = [];
  for (let time = -Math.floor((NOW * width) / gap) * gap; place(time) < 1.001; time += gap) {
    const text = time ? `${time > 0 ? "+" : "−"}${exactSeconds(Math.abs(time))}` : "now";
    // A label near an edge slides inwards, so that it does not stick out of the card.
    const pixels = place(time) * room;
    const slide = Math.max(LABEL_REACH - pixels, 0) + Math.min(room - pixels - LABEL_REACH, 0);
    const variables = { left: `${100 * place(time)}%`, slide: `${slide}px` };
    ticks.push(element(time ? "span" : "span.zero", variables, text));
  }
  $("axis").replaceChildren(...ticks);
}
