// The page's state and controls. There is one past, and one view: a model's playback of that
// past, or someone else's stream.

import { AlertLog, drawAlerts } from "./alerts.js";
import { drawCaptions } from "./captions.js";
import { drawCountdowns, outlookOf } from "./countdowns.js";
import { askForKey, askForRate, complain } from "./dialogs.js";
import { $, END, exactSeconds, write } from "./dom.js";
import { Following } from "./following.js";
import { listModels, listStreams, vocabularyOf } from "./foreact.js";
import { Past, fileScript, labelScript } from "./past.js";
import { byName, offerActions, showHeld } from "./picker.js";
import { Playback } from "./playback.js";
import { drawTimeline } from "./timeline.js";

const POLL_SECONDS = 2;
const EXAMPLE_OPENS_AT = 42;
const EXAMPLE_WATCHES = ["crack_egg", "put_egg2plate"].map((name) => ({ name, actions: [name], lead: 8 }));
const NOTHING = { observed: 0, past: [], hindsight: [] };
const NO_VIEW = { watches: [], alerts: new AlertLog(), refresh() {}, close() {} };

const server = { key: sessionStorage.getItem("foreact-key") ?? "" };
const settings = { horizon: 60, watches: [] };
const labels = (await (await fetch(new URL("example.txt", import.meta.url))).text()).trim().split("\n");
const example = labelScript("an invented example of frying an egg", labels);

let models = [];
let model = null;
let followed = new URLSearchParams(location.search).get("stream") ?? "";
let past = null;
let view = NO_VIEW;
let reachable = null;
let playing = true;
let opening = null;
let timer;
let frame;

/** Keep the menus, and all that is said of the model, as the server has them now. */
async function poll() {
  try {
    const [listing, { streams }] = await Promise.all([listModels(server), listStreams(server)]);
    const before = JSON.stringify(model);
    [reachable, models] = [true, listing.models];
    const names = models.map(({ name }) => name);
    offer($("model"), names, [model?.name, listing.default, names[0]].find((name) => names.includes(name)));
    offer($("stream"), ["", ...new Set([followed, ...streams.map(({ stream }) => stream)].filter(Boolean).sort(byName))], followed);
    const mendable = view.failure?.temporary || view.failure?.code === "unauthorized";
    if (mendable || view === NO_VIEW || (!followed && before !== JSON.stringify(chosenModel()))) openView();
  } catch (error) {
    reachable = false;
    if (error.code === "unauthorized") {
      sessionStorage.setItem("foreact-key", (server.key = await askForKey(server.key)));
      return poll();
    }
    if (!error.temporary) complain(`Cannot list the models: ${error.message}`);
  }
  redraw();
  // A tab that is out of sight draws no frames, and so asks nothing.
  setTimeout(() => requestAnimationFrame(poll), POLL_SECONDS * 1000);
}

/** A menu is left alone unless it has changed, since it may be open. */
function offer(menu, values, chosen) {
  if (JSON.stringify(values) !== JSON.stringify([...menu.options].map(({ value }) => value))) {
    const text = (value) => (menu === $("stream") ? (value && `Stream ${value}`) || "This page's input" : value);
    menu.replaceChildren(...values.map((value) => new Option(text(value), value)));
  }
  if (menu.value !== chosen) menu.value = chosen;
}

function chosenModel() {
  return models.find(({ name }) => name === $("model").value) ?? null;
}

function fitsExample() {
  const known = new Set(vocabularyOf(model));
  return labels.every((label) => known.has(label));
}

function openView() {
  view.close();
  const before = model;
  model = chosenModel();
  if (model && JSON.stringify(model) !== JSON.stringify(before)) offerModel();
  if (followed) view = new Following({ stream: followed, server, models: () => models, onchange: redraw });
  else view = model ? new Playback({ past, model, server, settings, onchange: redraw }) : NO_VIEW;
  changed();
}

function offerModel() {
  const { step, max_horizon: max, actions, parallel, outputs } = model;
  Object.assign($("horizon"), { min: Math.min(5 * step, max), max, step: Math.min(step, max) });
  $("horizon").value = settings.horizon;
  $("example").hidden = !fitsExample();
  $("watch-form").hidden = !outputs.includes("when");
  $("lead").max = max;
  const watchable = [...actions, ...parallel].sort((a, b) => (a === END) - (b === END) || byName(a, b));
  offer($("watched"), watchable, watchable.includes($("watched").value) ? $("watched").value : watchable[0]);
  offerActions(model, pick);
  if (past) return;
  past = fitsExample() ? new Past(example, EXAMPLE_OPENS_AT) : new Past();
  if (past.script) settings.watches = EXAMPLE_WATCHES;
}

function begin(fresh) {
  [past, opening] = [fresh, null];
  complain("");
  openView();
}

/** After any change of the past or of a control: answer it, and let the next step come in its time. */
function changed() {
  wind();
  view.refresh();
  redraw();
}

function wind() {
  clearTimeout(timer);
  const moving = playing && model && !followed && (!past.ended || past.script === example);
  if (moving) timer = setTimeout(tick, (1000 * model.step) / $("speed").value);
}

function tick() {
  if (!view.fits || view.failure) return wind();
  if (past.ended) return begin(new Past(example));
  past.advance(model.step);
  changed();
}

function pick(name) {
  if (view.unfit) past = new Past();
  const held = [past.held ?? []].flat();
  const beside = held.filter((it) => model.parallel.includes(it));
  let label = [name, ...beside];
  if (model.parallel.includes(name)) {
    const main = held[0] ?? view.scene?.current.action;
    if (!main) return complain("First pick an action of the main track.");
    label = [main, ...(beside.includes(name) ? beside.filter((it) => it !== name) : [...beside, name])];
  }
  past.pick(label.length > 1 ? label : label[0], model.step);
  if (view.failure) begin(past);
  else changed();
}

async function open(file) {
  const attempt = (opening = { name: file.name });
  const read = (fps) => fileScript(file, fps, server, model);
  complain("");
  redraw();
  try {
    const script = await read().catch(async (error) => {
      if (error.code !== "fps_required") throw error;
      const fps = await askForRate(file, model);
      return fps && read(fps);
    });
    if (script && opening === attempt) {
      playing = true;
      begin(new Past(script));
    }
  } catch (error) {
    if (opening === attempt) complain(`Cannot play ${file.name}: ${error.message}`);
  }
  if (opening === attempt) opening = null;
  redraw();
}

function setWatches(watches) {
  settings.watches = watches;
  if (view.failure) openView();
  view.refresh();
  redraw();
}

function redraw() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(() => {
    const scene = view.scene ?? NOTHING;
    const outlook = outlookOf(scene);
    drawTimeline(scene, scene.horizon ?? settings.horizon, outlook.rows.map(({ action }) => action));
    drawCountdowns(scene, outlook);
    drawAlerts(view, followed ? null : (watch) => setWatches(settings.watches.filter(({ name }) => name !== watch.name)));
    drawCaptions({ view, scene, past, model, followed, reachable, opening });
    drawControls();
  });
}

function drawControls() {
  document.body.classList.toggle("following", Boolean(followed));
  write("play", playing && !past?.ended ? "Pause" : "Play");
  $("play").disabled = $("restart").disabled = !past?.script && !past?.held;
  $("open").disabled = !model;
  // Until the server has read a file for this model, it is not known which past a pick would go to.
  $("recogniser").inert = !view.fits && !view.unfit;
  write("horizon-value", ($("horizon").ariaValueText = exactSeconds($("horizon").valueAsNumber)));
  showHeld(view.fits ? [past.held ?? []].flat() : []);
}

$("model").onchange = openView;
$("stream").onchange = () => {
  followed = $("stream").value;
  history.replaceState(null, "", followed ? `?${new URLSearchParams({ stream: followed })}` : location.pathname);
  openView();
};
$("horizon").oninput = () => {
  settings.horizon = $("horizon").valueAsNumber;
  view.refresh();
  redraw();
};
$("speed").onchange = changed;
$("play").onclick = () => {
  playing = !playing || past.ended;
  if (past.ended) begin(new Past(past.script));
  else changed();
};
$("restart").onclick = () => begin(new Past(past.held || view.unfit ? null : past.script));
$("example").onclick = () => {
  playing = true;
  begin(new Past(example));
};
$("open").onclick = () => $("file").click();
$("file").onchange = () => {
  if ($("file").files.length) open($("file").files[0]);
  $("file").value = "";
};
$("watch-form").onsubmit = (event) => {
  event.preventDefault();
  const [name, lead] = [$("watched").value, $("lead").valueAsNumber];
  setWatches([...settings.watches.filter((watch) => watch.name !== name), { name, actions: [name], lead }]);
};
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  const welcome = model && !followed;
  document.body.classList.toggle("dropping", Boolean(welcome) && event.type === "dragover");
  if (welcome && event.type === "drop" && event.dataTransfer.files.length) open(event.dataTransfer.files[0]);
};
window.onresize = redraw;
poll();
