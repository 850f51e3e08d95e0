// Zooming and panning the large view's pictures, by wheel, pointer and fingers.

const MOST_ZOOM = 128;

class Zoom {
  // `settings` is shared by the pictures, and `changed` repaints them.
  constructor(settings, changed) {
    Object.assign(this, { settings, changed });
  }

  set(view) {
    this.settings.view = view;
    this.changed();
  }

  // Scales by `factor` about a point of the picture's canvas, by default its middle, and then moves by (dx, dy).
  move(picture, { factor = 1, about, dx = 0, dy = 0 }) {
    const { left, top, width, height } = picture.place, { view } = this.settings;
    const middle = [picture.canvas.clientWidth / 2, picture.canvas.clientHeight / 2], [x, y] = about ?? middle;
    const zoom = Math.min(MOST_ZOOM, Math.max(1, view.zoom * factor)), grown = zoom / view.zoom;
    this.set({
      zoom,
      x: (x - left) / width + (middle[0] - x - dx) / (width * grown),
      y: (y - top) / height + (middle[1] - y - dy) / (height * grown),
    });
  }

  // Fills the picture with the truth, which may be too small to see. The next time, it takes in the answers too.
  toShapes(picture, answers) {
    const { truth } = picture.sample, ofTruth = this.viewOf(picture, [truth]);
    const isThere = JSON.stringify(ofTruth) === JSON.stringify(this.settings.view);
    const view = ofTruth && !isThere ? ofTruth : this.viewOf(picture, [truth, ...answers]);
    if (view) this.set(view);
  }

  // Null if none of them has a shape.
  viewOf(picture, sides) {
    const [width, height] = picture.frame, box = [1, 1, 0, 0];
    for (const shapes of sides) {
      const inPixels = [...(shapes.boxes ?? []), ...(shapes.points ?? []), ...(shapes.outline ?? [])].filter(Boolean);
      const boxes = inPixels.map((one) => [one[0] / width, one[1] / height, one.at(-2) / width, one.at(-1) / height]);
      for (const one of [...boxes, ...(shapes.masks ?? []).map((mask) => outlineOf(mask).box)].filter(Boolean)) {
        one.forEach((value, at) => (box[at] = (at < 2 ? Math.min : Math.max)(box[at], value)));
      }
    }
    if (box[0] > box[2]) return null;
    const zoom = Math.max(1, Math.min(MOST_ZOOM / 4, 0.8 / Math.max(box[2] - box[0], box[3] - box[1])));
    return { zoom, x: (box[0] + box[2]) / 2, y: (box[1] + box[3]) / 2 };
  }

  follow(picture) {
    const { canvas } = picture, pointers = new Map();
    const spot = (event) => [event.offsetX, event.offsetY];
    canvas.addEventListener("wheel", (event) => {
      if (event.deltaY > 0 && this.settings.view.zoom === 1) return; // Zoomed out, the wheel scrolls the page.
      event.preventDefault();
      this.move(picture, { factor: Math.exp(-event.deltaY / 400), about: spot(event) });
    }, { passive: false });
    canvas.addEventListener("dblclick", (event) => this.move(picture, { factor: 2.5, about: spot(event) }));
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, spot(event));
    });
    canvas.addEventListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
    canvas.addEventListener("pointermove", (event) => {
      const before = pointers.get(event.pointerId), now = spot(event);
      if (!before) return;
      pointers.set(event.pointerId, now);
      const other = [...pointers.values()].find((one) => one !== now);
      const distance = (one) => Math.hypot(one[0] - other[0], one[1] - other[1]) || 1;
      if (other) this.move(picture, { factor: distance(now) / distance(before), about: other });
      else this.move(picture, { dx: now[0] - before[0], dy: now[1] - before[1] });
    });
  }
}
