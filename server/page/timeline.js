// Draws a player's answers on one time axis.

import { $, clock, colourOf, element, percent, seconds, swatch } from "./dom.js";

const NOW = 0.42;
const LEADS = [10, 30];
const TICKS = [1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 1800, 3600];
const PIXELS_A_TICK = 70;
const LABEL_REACH = 18;

document.documentElement.style.setProperty("--now", percent(NOW));

export function draw({ model, history, action, timeline: { observed: now, timeline }, upcoming }) {
  const horizon = timeline.at(-1).end;
  const width = horizon / (1 - NOW);
  const place = (time) => NOW + time / width;
  const shown = new Set();

  /** Items for the spans that are in view. `origin` is the time on their clock that is now. */
  const lane = (spans, origin, make) =>
    spans.flatMap((span) => {
      const [left, right] = [Math.max(place(span.start - origin), 0), Math.min(place(span.end - origin), 1)];
      if (right <= left) return [];
      const item = make(span);
      item.style.setProperty("--left", `${100 * left}%`);
      item.style.setProperty("--width", `${100 * (right - left)}%`);
      if (span.action !== null) shown.add(span.action);
      return item;
    });

  const lasted = (span) => labelled(span, seconds(span.end - span.start));
  const sure = (span) => labelled(span, `${percent(span.probability)} sure`);
  $("observed").replaceChildren(...lane(history.observed(), now, lasted));
  $("predicted").replaceChildren(...lane(timeline, 0, sure));

  const leads = LEADS.map((steps) => steps * model.step).filter((lead) => lead <= model.max_horizon);
  $("hindsight").replaceChildren(
    ...leads.flatMap((lead) => {
      const { foreseen, misses, right } = history.hindsight(lead);
      const score = right === null ? [] : [": ", element("b", {}, `${percent(right)} right`)];
      const items = [...lane(foreseen, now, labelled), ...lane(misses, now, () => element("li.miss", {}))];
      const row = element("ol.lane", {}, ...items);
      row.ariaHidden = "true";
      return [element("p", {}, `As predicted ${seconds(lead)} before`, ...score), row];
    }),
  );

  drawAxis(width, place);
  $("legend").replaceChildren(
    ...[...shown].map((name) => swatch("li", name)),
    element("li.swatch.miss", {}, "predicted wrongly"),
  );
  drawHeadline(now, action, timeline);
  drawUpcoming(upcoming.set);
}

export function clear() {
  for (const id of ["observed", "predicted", "hindsight", "axis", "legend", "upcoming"]) $(id).replaceChildren();
  $("now").textContent = $("next").textContent = "–";
  $("clock").textContent = clock(0);
  $("next-when").textContent = "Next";
}

function labelled({ action, probability = 1 }, detail) {
  const variables = { colour: colourOf(action), chance: percent(probability) };
  const item = element("li", variables, element("span.name", {}, action));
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
    const text = time ? `${time > 0 ? "+" : "−"}${seconds(Math.abs(time))}` : "now";
    // A label near an edge slides inwards, so that it does not stick out of the card.
    const pixels = place(time) * room;
    const slide = Math.max(LABEL_REACH - pixels, 0) + Math.min(room - pixels - LABEL_REACH, 0);
    const variables = { left: `${100 * place(time)}%`, slide: `${slide}px` };
    ticks.push(element(time ? "span" : "span.zero", variables, text));
  }
  $("axis").replaceChildren(...ticks);
}

function drawHeadline(now, action, timeline) {
  const next = timeline.find((span) => span.action !== action);
  $("clock").textContent = clock(now);
  $("now").textContent = action;
  $("next").textContent = next?.action ?? `still ${action}`;
  if (!next) $("next-when").textContent = `For the next ${seconds(timeline.at(-1).end)}`;
  else $("next-when").textContent = next.start ? `Next, in ${seconds(next.start)}` : "Next, any moment";
}

function drawUpcoming(onsets) {
  $("upcoming").replaceChildren(
    ...onsets.map(({ action, probability, start }) =>
      element(
        "li",
        { colour: colourOf(action), chance: percent(probability) },
        swatch("span.name", action),
        element("span", {}, `in ${seconds(Math.max(start, 1))}`),
        element("span.meter", {}),
        element("span.chance", {}, percent(probability)),
      ),
    ),
  );
}
