// The page's state and controls. There is one past, and one view: a model's playback of that
// past, or someone else's stream.

import { AlertLog, drawAlerts } from "./alerts.js";
import { drawCountdowns, outlookOf } from "./countdowns.js";
import { askForKey, askForRate, complain } from "./dialogs.js";
import { $, seconds } from "./dom.js";
import { Following } from "./following.js";
import { listModels, listStreams, vocabularyOf } from "./foreact.js";
import { Past, fileScript, labelScript } from "./past.js";
import { byName, offerActions, showHeld } from "./picker.js";
import { Playback } from "./playback.js";
import { drawTimeline } from "./timeline.js";

const POLL_SECONDS = 2;
const EXAMPLE_OPENS_AT = 42;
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
  setTimeout(poll, POLL_SECONDS * 1000);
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
  offer($("watched"), [...actions, ...parallel].sort(byName), actions.includes($("watched").value) ? $("watched").value : actions[0]);
  offerActions(model, pick);
  if (past) return;
  past = fitsExample() ? new Past(example, EXAMPLE_OPENS_AT) : new Past();
  if (past.script) settings.watches = [{ name: "fry_egg", actions: ["fry_egg"], lead: 8 }];
}

function begin(fresh) {
  [past, opening] = [fresh, null];
  complain("");
  openView();
}

/** After any change of the past or of a control: answer it, and let the next step come in its time. */
function changed() {
  clearTimeout(timer);
  if (playing && model && !followed) timer = setTimeout(tick, (1000 * model.step) / $("speed").value);
  view.refresh();
  redraw();
}

function tick() {
  if (!view.fits || view.failure) return changed();
  if (past.ended && past.script === example) return begin(new Past(example));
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
    drawControls(scene);
  });
}

function drawControls(scene) {
  const moving = playing && !past?.ended;
  const [state, status] = statusOf(scene);
  $("status").dataset.state = state;
  document.body.classList.toggle("following", Boolean(followed));
  $("play").disabled = $("restart").disabled = !past?.script && !past?.held;
  $("open").disabled = !model;
  // Until the server has read a file for this model, it is not known which past a pick would go to.
  $("recogniser").inert = !view.fits && !view.unfit;
  $("horizon").ariaValueText = seconds($("horizon").valueAsNumber);
  showHeld(view.fits ? [past.held ?? []].flat() : []);
  const texts = {
    status,
    notice: noticeOf(scene),
    play: moving ? "Pause" : "Play",
    "horizon-value": $("horizon").ariaValueText,
    source: model ? sourceText() : "",
    "alerts-hint": alertsHint(),
    about: view.model ? aboutText(view.model, scene.version) : "",
  };
  for (const [id, text] of Object.entries(texts)) if ($(id).textContent !== text) $(id).textContent = text;
}

function statusOf(scene) {
  if (reachable === null) return ["idle", "Connecting"];
  if (!reachable || view.status === "reconnecting") return ["reconnecting", "Reconnecting"];
  if (view.status === "waiting") return ["waiting", "Waiting"];
  return scene === NOTHING || view.failure ? ["idle", "Ready"] : ["connected", "Live"];
}

/** What stands in place of the timeline, when there is none. */
function noticeOf(scene) {
  if (view.unfit) {
    return `${model.name} cannot take this past: ${view.failure.message}. Switch back to go on with it, or give this model its own input.`;
  }
  if (view.failure) return `The stream stopped: ${view.failure.message}`;
  if (scene !== NOTHING || !reachable) return "";
  if (followed) return `Waiting for the stream ${followed}.`;
  if (!model) return "This server has no model yet. The page goes on when one is published.";
  if (past.script || past.held) return "";
  return model.input === "labels" ? "Pick an action, or open a file." : "Open a file of features to begin.";
}

function sourceText() {
  const wanted = model.input === "labels" ? "one label a line" : `${model.feature_dim} numbers a frame`;
  const invitation = `Drop a file of ${wanted} here to replay it.`;
  if (opening) return `Reading ${opening.name}…`;
  if (!view.fits || !(past.held || past.script)) return invitation;
  if (past.held) return `You are the recogniser. ${invitation}`;
  const notes = (past.script.notes ?? []).map((note) => `Note: ${note}. `).join("");
  return `${past.ended ? "Played" : "Playing"} ${past.script.name}. ${notes}${invitation}`;
}

function alertsHint() {
  if (followed) return view.watches.length ? "The sender's watches." : "The sender has set no watch.";
  return model?.outputs.includes("when") === false ? "This model gives no alerts. One trained with the online preset does." : "";
}

/** A followed stream may still be on an older version, of which nothing more is known. */
function aboutText({ name, version, family, actions, context, device }, answering) {
  if (followed && answering !== version) return `${name}, version ${answering}.`;
  const facts = `${family}, ${actions.length} actions, ${seconds(context)} of context, on ${device}`;
  return `${name}, version ${version}: ${facts}. A predicted bar is as full as the model is sure.`;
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
