// The buttons and the search box with which a user plays the recogniser.

import { $, element, explained } from "./dom.js";
import { vocabularyOf } from "./foreact.js";

export const byName = (a, b) => a.localeCompare(b);
const plain = (name) => name.trim().toLowerCase().replaceAll(" ", "_");

/** The actions of other tracks come last. */
export function offerActions(model, onpick) {
  const main = vocabularyOf(model).filter((name) => !model.parallel.includes(name));
  const button = (selector) => (value) =>
    Object.assign(element(selector, {}, ...explained(value)), { type: "button", value, onclick: () => onpick(value) });
  const parallel = main.length ? model.parallel.toSorted(byName) : [];
  $("actions").replaceChildren(...main.sort(byName).map(button("button")), ...parallel.map(button("button.parallel")));
  $("search").value = "";
  $("recogniser").hidden = !main.length;
}

export function showHeld(names) {
  for (const button of $("actions").children) button.ariaPressed = names.includes(button.value);
}

$("search").oninput = () => {
  for (const button of $("actions").children) button.hidden = !plain(button.value).includes(plain($("search").value));
};
$("recogniser").onsubmit = (event) => {
  event.preventDefault();
  const matches = [...$("actions").children].filter((button) => !button.hidden);
  // The shortest is the one typed in full, if any was.
  const [best] = matches.sort((a, b) => a.value.length - b.value.length);
  if (!best || !$("search").value.trim()) return;
  best.click();
  $("search").value = "";
  $("search").oninput();
};
