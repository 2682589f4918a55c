// What the page asks its user, and what it tells them went wrong.

import { $ } from "./dom.js";

export async function askForKey(refused) {
  if (refused) $("key-hint").textContent = "The server refused that key.";
  $("key").value = "";
  while (!(await ask($("key-dialog"))));
  return $("key").value.trim();
}

/** The frames a second of a file that states none, or undefined if the user cancels. */
export async function askForRate(file, model) {
  $("rate-hint").textContent = `${file.name} does not say. The model was trained at ${model.fps} frames a second.`;
  $("rate").value = model.fps;
  return (await ask($("rate-dialog"))) ? $("rate").valueAsNumber : undefined;
}

export function complain(message) {
  $("problem-text").textContent = message;
  $("problem").hidden = !message;
}

function ask(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

$("dismiss").onclick = () => complain("");
