// Draws a sample on a canvas. Truth and prediction differ in pattern as well as in colour.

// Instances take the colours in turn: cool ones for the truth, and warm ones for a prediction.
const TRUTH = { colours: ["#3aa0ff", "#19d3c5", "#a58bff", "#5fdc6a", "#9fe3ff"], dash: [], mark: "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0" };
const PREDICTION = { colours: ["#ffb000", "#ff6fb5", "#ffee3c", "#ff5a36", "#ffd2a0"], dash: [8, 5], mark: "m-5-5l10 10m0-10l-10 10", isHatched: true };
const GIVEN = { colours: ["#ffffff"], dash: [2, 4], mark: "m-5-5h10v10h-10z" };
const IGNORED = { colours: ["#c8c8c8"], dash: [], isCrossed: true };
// In a video, an object and the track that answers it share a colour, and differ in pattern alone.
const OBJECT_COLOURS = ["#3aa0ff", "#ffb000", "#19d38a", "#ff6fb5", "#a58bff", "#ff5a36", "#ffee3c", "#9fe3ff"];
const NO_OBJECT_COLOUR = "#ffffff";
const WHOLE_VIEW = Object.freeze({ zoom: 1, x: 0.5, y: 0.5 });
const MOST_LABELS = 60;

const hatches = new Map();

function hatch(context, colour, isCrossed) {
  if (!hatches.has(colour)) {
    const tile = element("canvas", { width: 10, height: 10 }), pen = tile.getContext("2d");
    const lines = new Path2D(`M-5 15L15-5M-5 5L5-5M5 15L15 5${isCrossed ? "M-5-5L15 15M-5 5L5 15M5-5L15 5" : ""}`);
    // The dark edge keeps a stripe visible on an object of its own colour.
    for (const [style, width] of [["#0006", 2.6], [colour, 1.4]]) {
      Object.assign(pen, { strokeStyle: style, lineWidth: width }).stroke(lines);
    }
    hatches.set(colour, tile);
  }
  return context.createPattern(hatches.get(colour), "repeat");
}

// Without a known size, the frame is whatever holds all of the sample's shapes. Null if it has none.
function frameAround(sample) {
  const shapes = [sample.truth, sample.given ?? {}, ...(sample.answers ?? [])]
    .flatMap((one) => [...(one.boxes ?? []), ...(one.points ?? [])]).filter(Boolean);
  const reach = (axis) => 1.1 * shapes.reduce((most, shape) => Math.max(most, shape.at(axis - 2)), 1);
  return shapes.length ? [reach(0), reach(1)] : null;
}

function hasPicture(sample) {
  const sides = [sample.truth, ...(sample.answers ?? [])];
  return Boolean(sample.photo || sample.size || frameAround(sample) || sides.some((one) => one.size || one.density));
}

const resizing = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (target.isConnected) target.picture.paint();
    else resizing.unobserve(target);
  }
});

// A sample with its truth and perhaps one model's answer. `settings` has the `hidden` layers and the `view`, and
// whether it `isLarge`. Pictures that share it zoom together.
class Picture {
  constructor(sample, answer, settings, label) {
    this.settings = settings;
    this.canvas = Object.assign(element("canvas", { role: "img", "aria-label": label }), { picture: this });
    this.load(sample, answer);
    resizing.observe(this.canvas);
  }

  // What was drawn before stays until the new photo is there.
  load(sample, answer) {
    Object.assign(this, { sample, answer, images: new Map() });
    delete this.canvas.dataset.drawn;
    for (const source of new Set([sample.photo, sample.truth.density, answer?.density].filter(Boolean))) {
      const image = Object.assign(new Image(), { onload: () => this.paint(), onerror: () => this.paint(), src: source });
      this.images.set(source, image);
    }
  }

  image(source) {
    const image = this.images.get(source);
    return image?.complete && image.naturalWidth ? image : null;
  }

  // The width and height that coordinates refer to.
  get frame() {
    const { sample } = this, photo = this.image(sample.photo);
    const stated = sample.size ?? sample.answers?.find((answer) => answer.size)?.size;
    return stated ?? (photo ? [photo.naturalWidth, photo.naturalHeight] : frameAround(sample) ?? [4, 3]);
  }

  // Where the frame lies on the canvas, in CSS pixels. Zoomed in, it leaves no margin that it could fill.
  get place() {
    const { clientWidth, clientHeight } = this.canvas, [frameWidth, frameHeight] = this.frame, { view } = this.settings;
    const scale = view.zoom * Math.min(clientWidth / frameWidth, clientHeight / frameHeight);
    const start = (room, length, centre) => (
      length <= room ? (room - length) / 2 : Math.min(0, Math.max(room - length, room / 2 - centre * length))
    );
    const width = scale * frameWidth, height = scale * frameHeight;
    return { scale, width, height, left: start(clientWidth, width, view.x), top: start(clientHeight, height, view.y) };
  }

  paint() {
    const { canvas, sample, answer } = this, shows = (layer) => !this.settings.hidden.has(layer);
    if (this.settings.isLarge) canvas.style.aspectRatio = Math.min(3, this.frame[0] / this.frame[1]);
    if (!canvas.clientWidth || [...this.images.values()].some((image) => !image.complete)) return;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    const context = canvas.getContext("2d"), { left, top, width, height, scale } = this.place;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.fillStyle = "#4a5461";
    context.fillRect(left, top, width, height);
    context.imageSmoothingEnabled = scale < 4;
    const layers = [shows("photo") && sample.photo, shows("density") && (answer ? answer.density : sample.truth.density)];
    for (const image of layers.map((source) => this.image(source)).filter(Boolean)) {
      context.drawImage(image, left, top, width, height);
    }
    const pen = new Pen(context, this.place, shows("instances"), sample.video?.hasObjectColours);
    if (shows("ignored")) pen.shapes({ masks: sample.truth.ignored }, IGNORED);
    if (shows("given")) pen.shapes(sample.given ?? {}, GIVEN);
    const sides = [["truth", sample.truth, TRUTH], ["prediction", answer, PREDICTION]];
    for (const [name, shapes, look] of sides.filter(([name, shapes]) => shapes && shows(name))) {
      pen.shapes(shapes, look);
      if (answer?.scored && shows("scored") && (this.settings.isLarge || answer.scored.decides)) {
        pen.boxes(answer.scored[name], { ...look, dash: [2, 3] }, 1.5);
      }
    }
    // Two sets of labels would cover each other, so the truth's stand only in its own picture.
    const [name, shapes, look] = sides[answer ? 1 : 0];
    if (this.settings.isLarge && shows("labels") && shows(name)) pen.labels(shapes, look);
    canvas.dataset.drawn = this.image(sample.photo) ? "photo" : "blank";
  }
}

// Draws shapes that are given in the frame's coordinates, with lines of the same width at any zoom.
class Pen {
  constructor(context, place, tellsApart, hasObjectColours) {
    Object.assign(this, { context, place, tellsApart, hasObjectColours });
  }

  at(x, y) {
    return [this.place.left + x * this.place.scale, this.place.top + y * this.place.scale];
  }

  // A video's shapes have `colours`, so that each track keeps its own while others come and go.
  colour(look, instance, { colours } = {}) {
    if (!this.tellsApart) return look.colours[0];
    const place = colours?.[instance] ?? instance, palette = colours && this.hasObjectColours ? OBJECT_COLOURS : look.colours;
    return place < 0 ? NO_OBJECT_COLOUR : palette[place % palette.length];
  }

  stroke(path, colour, dash, width) {
    this.context.setLineDash(dash);
    this.context.lineJoin = "round";
    for (const [strokeStyle, lineWidth] of [["#0009", width + 1.5], [colour, width]]) {
      Object.assign(this.context, { strokeStyle, lineWidth }).stroke(path);
    }
  }

  shapes(shapes, look) {
    const { left, top, width, height } = this.place, onCanvas = new DOMMatrix([width, 0, 0, height, left, top]);
    const masks = (this.tellsApart ? shapes.masks : shapes.whole ?? shapes.masks) ?? [];
    masks.forEach((mask, instance) => {
      const path = new Path2D(), colour = this.colour(look, instance, shapes);
      path.addPath(outlineOf(mask).path, onCanvas);
      this.context.fillStyle = look === TRUTH ? `${colour}73` : hatch(this.context, colour, look.isCrossed);
      this.context.fill(path);
      this.stroke(path, colour, [], 1.5);
    });
    this.boxes(shapes.boxes ?? [], look, 2);
    if (shapes.outline) {
      const corners = shapes.outline.map((corner) => this.at(...corner));
      this.stroke(new Path2D(`M${corners.join("L")}Z`), look.colours[0], look.dash, 2);
    }
    const marks = (shapes.points ?? []).filter(Boolean).map((point) => `M${this.at(...point)}${look.mark}`);
    this.stroke(new Path2D(marks.join("")), look.colours[0], [], 2);
  }

  boxes(boxes, look, width) {
    boxes.forEach((box, instance) => {
      if (!box) return;
      const [x0, y0] = this.at(box[0], box[1]), [x1, y1] = this.at(box[2], box[3]), path = new Path2D();
      path.rect(x0, y0, x1 - x0, y1 - y0);
      this.stroke(path, this.colour(look, instance), look.dash, width);
    });
  }

  // At the top left of each instance: its number, if there are several, and its label.
  labels(shapes, look) {
    const { context } = this, { left, top, width, height } = this.place;
    const ofMask = ({ box }) => box && [left + box[0] * width, top + box[1] * height];
    const corners = shapes.boxes?.map((box) => box && this.at(box[0], box[1])) ?? shapes.masks?.map(outlineOf).map(ofMask) ?? [];
    const isInSight = ([x, y]) => x > -1 && y > -1 && x < context.canvas.clientWidth && y < context.canvas.clientHeight;
    const shown = [...corners.entries()].filter(([, corner]) => corner && isInSight(corner));
    if (shown.length > MOST_LABELS) return; // They would hide the picture. Zooming in brings them back.
    context.font = "600 11px system-ui, sans-serif";
    for (const [instance, [x, y]] of shown) {
      const text = [corners.length > 1 && !shapes.colours && instance + 1, shapes.labels?.[instance]].filter(Boolean).join(" ");
      if (!text) continue;
      const length = context.measureText(text).width + 6;
      const start = Math.min(x, context.canvas.clientWidth - length), above = Math.max(0, y - 14);
      Object.assign(context, { fillStyle: this.colour(look, instance, shapes) }).fillRect(start, above, length, 14);
      Object.assign(context, { fillStyle: "#000" }).fillText(text, start + 3, above + 11);
    }
  }
}
