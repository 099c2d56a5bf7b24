// Shows a zoomable slide. Once the reading is signed, it also shows overlays and takes marks.

import { call, complain, fill, keyButton, make, nearest, ring } from "./page.js";

const TILE_PX = 512;
const FIRST_VIEW_UM = 600;
const RING_UM = 16;
const LAYERS_UM_PER_PX = 16;
const TOOLS = { G: "cell", I: "immature cell", X: "no cell", U: "withdrawn" };
const TOOL_NAMES = { G: "Ganglion cell", I: "Immature", X: "Not one", U: "Undo" };

export async function openViewer(parent, about, place, signed) {
  const { name, mpp, size: [width, height] } = about.slides[place.slide];
  const [bar, canvas, drawing] = [make("div", { class: "bar" }), make("div", { style: "height: 100%" }), make("svg")];
  const frame = make("div", { class: "viewer" }, bar, make("div", { class: "stage" }, canvas, drawing));
  let { spots, marks } = signed ? await call(`${about.url}/marks`) : { spots: [], marks: [] };
  let [tool, overlays] = [null, signed];
  parent.append(frame);

  const maxLevel = Math.max(0, Math.ceil(Math.log2(Math.max(width, height) / TILE_PX)));
  const getTileUrl = (level, x, y) => `${about.url}/slides/${place.slide}/${maxLevel - level}/${x}/${y}.jpg`;
  const viewer = OpenSeadragon({
    element: canvas,
    drawer: "canvas",
    tileSources: { width, height, maxLevel, minLevel: 0, tileSize: TILE_PX, getTileUrl },
    showNavigationControl: false,
    showNavigator: true,
    navigatorAutoFade: false,
    navigatorBackground: "#eee",
    maxZoomPixelRatio: 4,
    animationTime: 0.3,
    gestureSettingsMouse: { clickToZoom: false },
  });
  const layers = make("img", { hidden: "", alt: "" });
  const toSlide = (pixel) => viewer.viewport.pointFromPixel(pixel, true).times(width);
  const toScreen = ({ x, y }) => viewer.viewport.pixelFromPoint(new OpenSeadragon.Point(x, y).divide(width), true);
  const here = (points) => points.filter((point) => point.slide === place.slide);

  function goTo({ x, y }) {
    const side = FIRST_VIEW_UM / mpp;
    viewer.viewport.fitBounds(new OpenSeadragon.Rect(x - side / 2, y - side / 2, side, side).times(1 / width), true);
  }

  function draw() {
    const scale = (toScreen({ x: width, y: 0 }).x - toScreen({ x: 0, y: 0 }).x) / width;
    const radius = Math.max(5, (RING_UM / mpp) * scale);
    const barUm = 10 ** Math.floor(Math.log10((300 / scale) * mpp));
    const bottom = canvas.clientHeight - 20;
    // The layer overlay fades when single cells are visible, since the stain then matters more.
    layers.style.opacity = overlays ? (radius > 12 ? 0.3 : 1) : 0;
    const shape = (mark) => {
      const { x, y } = toScreen(mark);
      const area = { x, y, width: mark.width * scale, height: mark.height * scale, class: "complete-area" };
      return mark.width ? make("rect", area) : ring({ x, y }, radius + 3, mark.kind);
    };
    const candidate = (spot) => {
      const { x, y } = toScreen(spot);
      return [ring({ x, y }, radius, "candidate"), radius > 12 && make("text", { x: x + radius + 6, y }, spot.score.toFixed(2))];
    };
    fill(
      drawing,
      overlays && here(spots).flatMap(candidate),
      overlays && here(marks).map(shape),
      // The ring is wide, so that it points out the candidate without hiding the cell.
      !overlays && place.image && ring(toScreen(place), 5 * radius, "ink"),
      make("path", { d: `M20 ${bottom}h${(barUm / mpp) * scale}`, class: "ink" }),
      make("text", { x: 20, y: bottom - 8 }, `${barUm} µm`),
    );
  }

  async function mark(body) {
    ({ marks } = await call(`${about.url}/marks`, { slide: place.slide, ...body }));
    draw();
  }

  function onClick({ position, quick }) {
    if (!quick || !tool) return;
    const point = toSlide(position);
    const covers = (area) => [point.x - area.x, area.x + area.width - point.x, point.y - area.y, area.y + area.height - point.y].every((gap) => gap > 0);
    const known = nearest(here([...marks.filter((each) => !each.width), ...spots]), point, 12 / mpp);
    const area = tool === "U" && !known && here(marks).find(covers);
    const { x, y } = area || known || point;
    return mark({ kind: TOOLS[tool], x, y, ...(area && { width: area.width, height: area.height }) });
  }

  function markComplete() {
    const seen = viewer.viewport.getBounds(true).times(width);
    const [x, y] = [Math.max(0, Math.ceil(seen.x)), Math.max(0, Math.ceil(seen.y))];
    const [right, bottom] = [Math.min(width, seen.x + seen.width), Math.min(height, seen.y + seen.height)];
    // Training treats everything unmarked in a complete area as background, so cells must be visible.
    if (seen.width * mpp > 2 * canvas.clientWidth) return complain("Zoom in until you can see single cells.");
    return mark({ kind: "complete area", x, y, width: Math.floor(right - x), height: Math.floor(bottom - y) });
  }

  function close() {
    viewer.destroy();
    frame.remove();
  }

  function next() {
    close();
    const shown = spots.filter((spot) => spot.image).sort((a, b) => a.image - b.image);
    openViewer(parent, about, shown[(place.image ?? 0) % shown.length], signed);
  }

  function drawBar() {
    const update = (change) => () => (change(), drawBar(), draw());
    fill(
      bar,
      keyButton("Esc", "Back", close),
      make("span", {}, place.image ? `Candidate ${place.image} in ${name}` : name),
      signed && [
        spots.some((spot) => spot.image) && keyButton("N", "Next", next),
        keyButton("O", "Overlays", update(() => (overlays = !overlays)), overlays),
        "A click marks:",
        ...Object.keys(TOOLS).map((key) =>
          keyButton(key, TOOL_NAMES[key], update(() => ([tool, overlays] = [tool === key ? null : key, true])), tool === key),
        ),
        keyButton("C", "Every cell in view is marked", markComplete),
        make("span", { class: "quiet" }, "Orange is mucosa, green submucosa, blue muscle, yellow serosa; red was not searched."),
      ],
    );
  }

  viewer.addHandler("open", () => place.image && goTo(place));
  viewer.addHandler("update-viewport", draw);
  viewer.addHandler("canvas-click", onClick);
  viewer.addHandler("canvas-key", (event) => (event.preventDefaultAction = /^[a-z]$/i.test(event.originalEvent.key)));
  viewer.addOnceHandler("tile-load-failed", ({ tile }) => call(tile.getUrl()));
  if (signed) {
    layers.onload = () => {
      const [across, down] = [layers.naturalWidth, layers.naturalHeight].map((side) => (side * LAYERS_UM_PER_PX) / mpp / width);
      layers.hidden = false;
      if (frame.isConnected) viewer.addOverlay(layers, new OpenSeadragon.Rect(0, 0, across, down));
    };
    layers.src = `${about.url}/pictures/layers-${place.slide}.png`;
  }
  drawBar();
}
