// Chooses the view from the address, and turns a key press into a click on the button with that key.

import { showField } from "./field.js";
import { call, complain, fill, headers, make } from "./page.js";
import { showSets } from "./sets.js";
import { showWorklist } from "./worklist.js";

const KEYS = { ArrowLeft: "←", ArrowRight: "→", Escape: "Esc" };

addEventListener("unhandledrejection", (event) => complain(`That did not work: ${event.reason.message}`));
addEventListener("keydown", (event) => {
  const typing = event.target.matches("textarea, select, input:not([type=radio])");
  // A key that is held down must not score sets that nobody has seen.
  if (typing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = KEYS[event.key] ?? event.key.toUpperCase();
  const buttons = (document.querySelector(".viewer") ?? document).querySelectorAll("[data-key]");
  [...buttons].find((button) => button.dataset.key === key)?.click();
});
document.querySelector("#sign-out").onclick = async () => {
  await call("session", undefined, "DELETE");
  location.reload();
};

const me = await call("session");
headers["x-mucosa-user"] = me.id;
document.querySelector("#who").textContent = `${me.name} (${me.role})`;

async function route() {
  // Each view gets a new element, so a late response for the previous view draws into a detached one.
  const view = make("div");
  const id = Number(location.hash.slice(1));
  fill(document.querySelector("main"), view);
  complain("");
  if (!id) return showWorklist(view, me);
  const about = { ...(await call(`cases/${id}`)), url: `cases/${id}` };
  return (about.kind === "hca" ? showSets : showField)(view, about);
}

addEventListener("hashchange", route);
route();
