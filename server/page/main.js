// The page's controls, and which source plays to which model.

import { $, element, seconds } from "./dom.js";
import { fits, readFrames, splitLines } from "./files.js";
import { listModels } from "./foreact.js";
import { Player } from "./player.js";
import { clear, draw } from "./timeline.js";

const DEFAULT_HORIZON = 60;
const EXAMPLE_OPENS_AT = 42;
const STATUS = { connected: "Live", reconnecting: "Reconnecting", closed: "Not connected" };

const settings = { horizon: DEFAULT_HORIZON, speed: Number($("speed").value), playing: true };
let key = sessionStorage.getItem("foreact-key") ?? "";
let model;
let player;

const labels = await fetch(new URL("example.txt", import.meta.url)).then((response) => response.text());
const example = { name: "an invented example of frying an egg", fps: 1, frames: splitLines(labels) };
const listing = await connect();
$("model").append(...listing.models.map(({ name }) => new Option(name, name, false, name === listing.default)));
chooseModel();

/** The server's models, once it has any and has accepted the key. */
async function connect() {
  for (;;) {
    try {
      const found = await listModels({ key });
      if (found.models.length) return found;
      complain("This server has no model yet. The page goes on when one is published.");
    } catch (error) {
      if (error.code === "unauthorized") {
        await askForKey();
        continue;
      }
      complain(`Cannot list the models: ${error.message}`);
    }
    await new Promise((wake) => setTimeout(wake, 2000));
  }
}

async function askForKey() {
  if (key) $("key-hint").textContent = "The server refused that key.";
  $("key").value = "";
  if (!(await ask($("key-dialog")))) return askForKey();
  key = $("key").value.trim();
  sessionStorage.setItem("foreact-key", key);
}

function ask(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

function chooseModel() {
  model = listing.models.find(({ name }) => name === $("model").value);
  const max = model.max_horizon;
  const step = Math.min(model.step, max);
  Object.assign($("horizon"), { min: Math.min(5 * step, max), max, step });
  $("horizon").value = settings.horizon;
  readHorizon();

  const actions = model.input === "labels" ? model.actions.slice(0, model.feature_dim) : [];
  $("actions").replaceChildren(...actions.toSorted((a, b) => a.localeCompare(b)).map(actionButton));
  $("search").value = "";
  $("recogniser").hidden = !actions.length;
  $("example").hidden = !fits(example.frames, model);

  if (player?.position && fits(player.source.frames, model)) play(player.source, player.position);
  else if (!$("example").hidden) play(example, EXAMPLE_OPENS_AT);
  else play(actions.length ? { fps: 1 / model.step, frames: [], held: actions[0] } : null);
}

function play(source, position = 0) {
  player?.close();
  player = source && new Player({ model, key, source, settings, onchange: show, onstatus: showStatus });
  complain("");
  showSource();
  if (!player) {
    clear();
    showStatus("closed");
    return;
  }
  player.run(position).catch(async (error) => {
    if (error.code === "closed") return;
    player.close();
    showStatus("closed");
    showSource();
    if (error.code !== "unauthorized") return complain(`The stream stopped: ${error.message}`);
    await askForKey();
    play(player.source, player.position);
  });
}

function restart() {
  const { source } = player;
  play(source.held === undefined ? source : { ...source, frames: [] });
}

function setPlaying(playing) {
  settings.playing = playing;
  if (playing && player?.ended) restart();
  player?.refresh();
  showSource();
}

function hold(action) {
  if (typeof player.source.frames[0] === "object") play({ fps: 1 / model.step, frames: [], held: action });
  else player.hold(action);
  setPlaying(true);
}

async function open(file) {
  try {
    const frames = await readFrames(file, model);
    $("rate-hint").textContent = `${file.name} has ${frames.length} frames. The model was trained at ${model.fps} a second.`;
    $("rate").value = model.fps;
    if (!(await ask($("rate-dialog")))) return;
    settings.playing = true;
    play({ name: file.name, fps: $("rate").valueAsNumber, frames });
  } catch (error) {
    complain(`Cannot play ${file.name}: ${error.message}`);
  }
}

function readHorizon() {
  settings.horizon = $("horizon").valueAsNumber;
  $("horizon-value").textContent = $("horizon").ariaValueText = seconds(settings.horizon);
  player?.refresh();
}

function actionButton(action) {
  return Object.assign(element("button", {}, action), { type: "button", onclick: () => hold(action) });
}

function show() {
  draw(player);
  showSource();
  $("about").textContent =
    `${model.name}, version ${player.timeline.version}: ${model.family}, ${model.actions.length} actions, ` +
    `${seconds(model.context)} of context, on ${model.device}. A predicted bar is as full as the model is sure.`;
  if (player.ended && player.source === example && settings.playing) restart();
}

function showSource() {
  const { name, held } = player?.source ?? {};
  const wanted = model.input === "labels" ? "one label a line" : `${model.feature_dim} numbers a frame`;
  const doing = held === undefined ? `${player?.ended ? "Played" : "Playing"} ${name}. ` : "You are the recogniser. ";
  $("source").textContent = `${player ? doing : ""}Drop a file of ${wanted} here to replay it.`;
  $("play").textContent = settings.playing && player && !player.ended ? "Pause" : "Play";
  $("play").disabled = $("restart").disabled = !player;
  for (const button of $("actions").children) button.ariaPressed = button.textContent === held;
}

function showStatus(state) {
  $("status").dataset.state = state;
  $("status").textContent = STATUS[state];
}

function complain(message) {
  $("problem").textContent = message;
  $("problem").hidden = !message;
}

$("model").onchange = chooseModel;
$("horizon").oninput = readHorizon;
$("play").onclick = () => setPlaying(!settings.playing || player.ended);
$("restart").onclick = restart;
$("open").onclick = () => $("file").click();
$("example").onclick = () => {
  settings.playing = true;
  play(example);
};
$("speed").onchange = () => {
  settings.speed = Number($("speed").value);
  player?.refresh();
};
$("file").onchange = () => {
  if ($("file").files.length) open($("file").files[0]);
  $("file").value = "";
};
$("search").oninput = () => {
  const typed = $("search").value.trim().toLowerCase().replaceAll(" ", "_");
  for (const button of $("actions").children) {
    button.hidden = !button.textContent.toLowerCase().replaceAll(" ", "_").includes(typed);
  }
};
$("recogniser").onsubmit = (event) => {
  event.preventDefault();
  const matches = [...$("actions").children].filter((button) => !button.hidden);
  // The shortest is the one typed in full, if any was.
  const [best] = matches.sort((a, b) => a.textContent.length - b.textContent.length);
  if (!best || !$("search").value.trim()) return;
  best.click();
  $("search").value = "";
  $("search").oninput();
};
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dropping", event.type === "dragover");
  if (event.type === "drop" && event.dataTransfer.files.length) open(event.dataTransfer.files[0]);
};
window.onresize = () => player?.refresh();
