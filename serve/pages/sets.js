// Shows a specimen's sets of three candidates, each scored with one key, and then its conclusion.

import { call, complain, fill, heading, keyButton, make } from "./page.js";
import { openViewer } from "./viewer.js";

const SCALE = ["None, surely", "Probably none", "Cannot tell", "Probably seen", "Seen, surely"];
const ADEQUACY = [
  "one specimen, and adequate",
  "not one specimen",
  "too low (anal)",
  "too superficial",
  "blurred",
  "inconclusive",
];

export async function showSets(view, about) {
  let reading = await call(`${about.url}/reading`);
  const sets = reading.scores.length;
  const zoom = (place) => openViewer(view, about, place, reading.signed);
  // Every image is requested now, so that the next set never waits for the server.
  const figures = reading.shown.map((place, index) => {
    const src = `${about.url}/pictures/image-${place.image}.jpg`;
    const onerror = () => complain(`Picture ${place.image} could not be loaded. Do not score its set.`);
    const image = make("img", { src, onerror, alt: `Candidate ${place.image}`, onclick: () => zoom(place) });
    const button = keyButton("ASD"[index % 3], "Show in its slide", () => zoom(place));
    return make("figure", {}, image, make("figcaption", {}, button));
  });
  let scores = [...reading.scores];
  let saving = Promise.resolve();
  let current, shownAt;
  const seconds = () => Math.min((performance.now() - shownAt) / 1000, 86400);
  const firstUnscored = () => (scores.includes(null) && !reading.signed ? scores.indexOf(null) : sets);

  function score(value) {
    const index = current;
    const images = [...view.querySelectorAll(".three img")];
    if (!images.every((image) => image.naturalWidth)) return complain("This set has not loaded yet.");
    const body = { set_number: index + 1, score: value, seconds: seconds() };
    scores[index] = value;
    saving = saving.then(async () => {
      try {
        reading = await call(`${about.url}/scores`, body);
        if (reading.outcome && current < sets) steps.replaceWith((steps = makeSteps()));
      } catch (error) {
        scores[index] = reading.scores[index];
        await show(index);
        complain(`The score of set ${index + 1} was not saved (${error.message}). Score it again.`);
      }
    });
    complain("");
    show(scores[index + 1] === null ? index + 1 : firstUnscored());
  }

  function makeSteps() {
    const step = (value, index) =>
      make("button", { "aria-pressed": index === current, title: `Set ${index + 1}`, onclick: () => show(index) }, value ?? "·");
    return make(
      "div",
      { class: "bar steps" },
      make("b", {}, current < sets ? `Set ${current + 1} of ${sets}` : "Conclusion"),
      current > 0 && keyButton("←", "", () => show(current - 1)),
      scores.map(step),
      current < sets - 1 && keyButton("→", "", () => show(current + 1)),
      reading.outcome && current < sets && keyButton("C", `Conclude: ${reading.outcome}`, () => show(sets)),
    );
  }

  let steps;
  async function show(index) {
    current = index;
    if (index === sets) {
      fill(view, heading(about), make("p", {}, "Saving…"));
      await saving;
      if (current !== sets) return;
    }
    shownAt = performance.now();
    steps = makeSteps();
    fill(view, heading(about), steps, index < sets ? set(index) : conclusion(), make("p", { class: "quiet" }, about.notice));
  }

  function set(index) {
    const keys = SCALE.map((text, n) => keyButton(`${n + 1}`, text, () => score(n + 1), scores[index] === n + 1));
    return [
      make("div", { class: "three" }, figures.slice(3 * index, 3 * index + 3)),
      !reading.signed && make("div", { class: "bar" }, "Is there a ganglion cell in any of these?", keys),
    ];
  }

  function conclusion() {
    const overviews = about.slides.map((slide, index) => {
      const image = { src: `${about.url}/pictures/overview-${index}.jpg`, alt: "Overview", onclick: () => zoom({ slide: index }) };
      return make("figure", {}, slide.size ? make("img", image) : make("p", { class: "problem" }, "Unreadable"), make("figcaption", {}, slide.name));
    });
    const proposal = reading.needs_adequacy ? "before “absent”: are these slides one adequate specimen?" : reading.outcome;
    return [
      make("p", { class: "outcome" }, proposal),
      make("div", { class: "overviews" }, overviews),
      reading.signed ? afterwards() : signature(),
    ];
  }

  function signature() {
    const choice = (value) => {
      const input = make("input", { type: "radio", name: "adequacy", value });
      input.required = reading.needs_adequacy;
      return make("label", {}, input, ` ${value}`);
    };
    async function onsubmit({ target }) {
      const { adequacy, comment } = Object.fromEntries(new FormData(target));
      reading = await call(`${about.url}/conclusion`, { adequacy, comment, seconds: seconds() });
      scores = [...reading.scores];
      show(sets);
    }
    return make(
      "form",
      { method: "dialog", onsubmit },
      make("fieldset", {}, make("legend", {}, "The slides are"), ADEQUACY.map(choice)),
      make("textarea", { name: "comment", maxlength: 4000, placeholder: "Comment", "aria-label": "Comment" }),
      make("button", { class: "primary" }, "Sign the reading"),
    );
  }

  function afterwards() {
    return make(
      "div",
      { class: "bar" },
      make("b", {}, "Signed."),
      reading.shown.length > 0 && keyButton("M", "Mark cells for training", () => zoom(reading.shown[0])),
      keyButton("P", "Report", () => open(`${about.url}/report.html`)),
      keyButton("W", "Worklist", () => (location.hash = "")),
    );
  }

  show(firstUnscored());
}
