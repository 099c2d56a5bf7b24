// Provides the helpers that every view uses. Text enters the page only as text nodes, never as HTML.

const SVG = new Set(["svg", "g", "circle", "rect", "image", "text", "path"]);

export function make(tag, attributes = {}, ...children) {
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(2).filter((child) => child || child === 0));
  return element;
}

export function keyButton(key, text, onclick, pressed = false) {
  return make("button", { "data-key": key, "aria-pressed": pressed, onclick }, make("kbd", {}, key), text);
}

export function complain(message) {
  Object.assign(document.querySelector("#trouble"), { textContent: message, hidden: !message });
}

export const headers = { "content-type": "application/json" };

export async function call(path, body, method = body ? "POST" : "GET") {
  const answer = await fetch(path, { method, headers, body: JSON.stringify(body) });
  const content = await answer.json().catch(() => ({}));
  if (answer.ok) return content;
  throw new Error(content.detail?.[0]?.msg ?? content.detail ?? `the server answered ${answer.status}`);
}

export function heading(about) {
  const name = about.specimen === about.case ? about.case : `${about.case} · ${about.specimen}`;
  return [
    make("h1", {}, name, about.status !== "ok" && statusOf(about)),
    about.reasons.map((reason) => make("p", { class: "problem" }, reason)),
    about.left_out.map((note) => make("p", { class: "quiet" }, note)),
  ];
}

export function statusOf({ status }) {
  return make("span", { class: `status ${status}` }, status);
}

export function ring({ x, y }, radius, kind) {
  return make("circle", { cx: x, cy: y, r: radius, class: kind.replace(" ", "-") });
}

export function nearest(points, to, reach) {
  const apart = (point) => Math.hypot(point.x - to.x, point.y - to.y);
  return points.filter((point) => apart(point) < reach).sort((a, b) => apart(a) - apart(b))[0];
}
