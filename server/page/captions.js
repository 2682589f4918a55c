// What the page says of its own state.

import { $, seconds, write } from "./dom.js";

export function drawCaptions(state) {
  const [kind, word] = status(state);
  $("status").dataset.state = kind;
  write("status", word);
  write("notice", notice(state));
  write("source", source(state));
  write("alerts-hint", alertsHint(state));
  write("about", about(state));
}

function status({ view, scene, reachable }) {
  if (reachable === null) return ["idle", "Connecting"];
  if (!reachable || view.status === "reconnecting") return ["reconnecting", "Reconnecting"];
  if (view.status === "waiting") return ["waiting", "Waiting"];
  if (view.failure && !view.unfit) return ["reconnecting", "Stopped"];
  return scene.observed ? ["connected", "Live"] : ["idle", "Ready"];
}

/** What stands in place of the timeline, when there is none. */
function notice({ view, scene, past, model, followed, reachable }) {
  if (view.unfit) {
    return `${model.name} cannot take this past: ${view.failure.message}. Switch back to go on with it, or give this model its own input.`;
  }
  if (view.failure) return `The stream stopped: ${view.failure.message}`;
  if (scene.observed || !reachable) return "";
  if (followed) return `Waiting for the stream ${followed}.`;
  if (!model) return "This server has no model yet. The page goes on when one is published.";
  if (past.script || past.held) return "";
  return model.input === "labels" ? "Pick an action, or open a file." : "Open a file of features to begin.";
}

function source({ view, past, model, opening }) {
  if (!model) return "";
  if (opening) return `Reading ${opening.name}…`;
  const wanted = model.input === "labels" ? "one label a line" : `${model.feature_dim} numbers a frame`;
  const invitation = `Drop a file of ${wanted} to replay it.`;
  if (!view.fits || !(past.held || past.script)) return invitation;
  if (past.held) return `You are the recogniser. ${invitation}`;
  const notes = (past.script.notes ?? []).map((note) => `Note: ${note}. `).join("");
  return `${past.ended ? "Played" : "Playing"} ${past.script.name}. ${notes}${invitation}`;
}

function alertsHint({ view, model, followed }) {
  if (followed) return view.watches.length ? "The sender's watches." : "The sender has set no watch.";
  return model?.outputs.includes("when") === false ? "This model gives no alerts. One trained with the online preset does." : "";
}

function about({ view, scene, followed }) {
  if (!view.model) return "";
  const { name, version, family, actions, context, device } = view.model;
  // A followed stream may still be on an older version, of which nothing more is known.
  if (followed && scene.version !== version) return `${name}, version ${scene.version}.`;
  const facts = `${family}, ${actions.length} actions, ${seconds(context)} of context, on ${device}`;
  return `${name}, version ${version}: ${facts}. A predicted bar is as full as the model is sure.`;
}
