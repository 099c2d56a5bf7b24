// Shows the peak field of an eosinophil count. A click adds or removes a cell.

import { call, fill, heading, keyButton, make, nearest, ring } from "./page.js";
import { openViewer } from "./viewer.js";

const RING_UM = 9;
const CLICK_UM = 6;

export async function showField(view, about) {
  let field = await call(`${about.url}/marks`);
  const { mpp, size } = about.slides[0];
  const { by_model: count, threshold, frame } = field;
  const side = make("div");
  const browse = size && keyButton("S", "Show the slide", () => openViewer(view, about, { ...count, slide: 0, image: frame && 1 }, false));
  if (!frame) {
    const words = count.peak_count === 0 ? "No eosinophil was found in the epithelium." : "There is no count.";
    return fill(view, heading(about), make("p", { class: "outcome" }, words), browse);
  }
  const [left, top, across] = frame;
  const rings = make("g");
  const counted = () => field.counted.map(([x, y]) => ({ x, y }));
  let [saving, large] = [Promise.resolve(), false];

  function onclick(event) {
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM().inverse());
    const toggle = async () => {
      const known = nearest([...counted(), ...field.spots], point, CLICK_UM / mpp) ?? point;
      const kind = nearest(counted(), known, 0.01) ? "no cell" : "cell";
      field = await call(`${about.url}/marks`, { slide: 0, kind, x: known.x, y: known.y });
      draw();
    };
    saving = saving.then(toggle, toggle);
  }

  const picture = make(
    "svg",
    { class: "field", viewBox: `${left} ${top} ${across} ${across}`, onclick },
    make("image", { href: `${about.url}/pictures/field.jpg`, x: left, y: top, width: across, height: across }),
    ring(count, (1000 * Math.sqrt(count.field_mm2 / Math.PI)) / mpp, "ink"),
    rings,
  );

  function draw() {
    const cells = counted();
    const others = field.spots.filter((spot) => !nearest(cells, spot, 0.01));
    const reaches = cells.length >= threshold;
    const verdict = reaches ? "At or above" : about.status === "ok" ? "This field is below" : "With part of the slide unread, this field is below";
    fill(rings, others.map((spot) => ring(spot, RING_UM / mpp, "doubtful")), cells.map((cell) => ring(cell, RING_UM / mpp, "cell")));
    picture.classList.toggle("large", large);
    fill(
      side,
      make("p", { class: "outcome" }, `${cells.length} eosinophils in ${count.field_mm2} mm²`),
      make("p", {}, `${verdict} the threshold of ${threshold}.`),
      make("p", {}, "The model's call is ", make("b", {}, count.call), `: a peak of ${count.peak_count}, or ${count.peak_count_with_doubtful} with doubtful cells.`),
      make("p", {}, "Green rings are counted, and amber ones, doubtful or removed, are not. Click a cell to add or remove it. The field stays where the model put it."),
      make(
        "div",
        { class: "bar" },
        keyButton("Z", "Enlarge", () => ((large = !large), draw()), large),
        browse,
        keyButton("P", "Report", () => open(`${about.url}/report.html`)),
      ),
      make("p", { class: "quiet" }, about.notice),
    );
  }

  fill(view, heading(about), make("div", { class: "side" }, picture, side));
  draw();
}
