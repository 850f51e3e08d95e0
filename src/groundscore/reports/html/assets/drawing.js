"use strict";
// Draws a sample on a canvas. Truth and prediction differ in pattern as well as in colour.

const SIDE = 640;
const TRUTH = { rgb: [0, 114, 178], edge: [86, 180, 233], dash: [] };
const PREDICTION = { rgb: [230, 159, 0], edge: [255, 176, 0], dash: [10, 7], hatched: true };
const GIVEN = { edge: [255, 255, 255], dash: [3, 5] };

// COCO's compressed RLE, to one byte for each pixel, row by row.
function decode([height, width, text]) {
  const pixels = new Uint8Array(height * width);
  const runs = [];
  for (let at = 0, pixel = 0; at < text.length; ) {
    let run = 0, shift = 0, code;
    do {
      code = text.charCodeAt(at++) - 48;
      run |= (code & 31) << shift;
      shift += 5;
    } while (code & 32);
    if (code & 16) run |= -1 << shift;
    if (runs.length > 2) run += runs[runs.length - 2];
    if (runs.length % 2) {
      for (let one = pixel; one < pixel + run; one++) pixels[(one % height) * width + Math.floor(one / height)] = 1;
    }
    runs.push(run);
    pixel += run;
  }
  return pixels;
}

function drawMask(context, mask, look) {
  const { width, height } = context.canvas;
  const small = decode(mask), inside = new Uint8Array(width * height);
  for (let y = 0; y < height; y++) {
    const row = Math.floor((y * mask[0]) / height) * mask[1];
    for (let x = 0; x < width; x++) inside[y * width + x] = small[row + Math.floor((x * mask[1]) / width)];
  }
  const layer = new ImageData(width, height), reach = look.hatched ? 2 : 4;
  const has = (x, y) => x >= 0 && x < width && inside[y * width + x];
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      if (!has(x, y)) continue;
      const edge = !(has(x - reach, y) && has(x + reach, y) && has(x, y - reach) && has(x, y + reach));
      const at = 4 * (y * width + x), stripe = (x + y) % 14;
      // A dark line beside each stripe keeps it visible on an orange object.
      const shadow = look.hatched && !edge && stripe === 3;
      layer.data.set(shadow ? [0, 0, 0] : edge || look.hatched ? look.edge : look.rgb, at);
      layer.data[at + 3] = edge ? 255 : !look.hatched ? 135 : stripe < 3 ? 225 : shadow ? 130 : 0;
    }
  }
  const sheet = Object.assign(document.createElement("canvas"), { width, height });
  sheet.getContext("2d").putImageData(layer, 0, 0);
  context.drawImage(sheet, 0, 0);
}

function drawShapes(context, shapes, look, scale) {
  if (shapes.mask) drawMask(context, shapes.mask, look);
  const stroke = (path, dash) => {
    context.setLineDash(dash);
    for (const [colour, width] of [["#000a", 5.5], [`rgb(${look.edge})`, 3]]) {
      context.strokeStyle = colour;
      context.lineWidth = width;
      context.stroke(path);
    }
  };
  const boxes = new Path2D(), points = new Path2D();
  for (const [x0, y0, x1, y1] of shapes.boxes ?? []) {
    boxes.rect(x0 * scale, y0 * scale, (x1 - x0) * scale, (y1 - y0) * scale);
  }
  for (const point of shapes.points ?? []) {
    const [x, y] = point.map((value) => value * scale);
    const mark = look === TRUTH ? "m-8 0a8 8 0 1 0 16 0a8 8 0 1 0-16 0"
      : look === GIVEN ? "m-7-7h14v14h-14z" : "m-7-7l14 14m0-14l-14 14";
    points.addPath(new Path2D(`M${x} ${y}${mark}`));
  }
  stroke(boxes, look.dash);
  stroke(points, []);
}

// Without a known size, the frame is whatever holds all of the sample's shapes. Null if it has none.
function frameOf(sample) {
  if (sample.size) return sample.size;
  const shapes = [sample.truth, sample.given, ...sample.answers].flatMap((one) => [
    ...(one.boxes ?? []), ...(one.points ?? []),
  ]);
  const reach = (axis) => 1.1 * shapes.reduce((most, shape) => Math.max(most, shape.at(axis - 2)), 1);
  return shapes.length ? [reach(0), reach(1)] : null;
}

function picture(sample, photo, truth, prediction) {
  const frame = frameOf(sample);
  if (!frame) return null;
  const canvas = document.createElement("canvas"), scale = SIDE / Math.max(...frame);
  [canvas.width, canvas.height] = frame.map((side) => Math.max(1, Math.round(side * scale)));
  const context = canvas.getContext("2d");
  const paint = (image) => {
    context.fillStyle = "#eceff3";
    context.fillRect(0, 0, canvas.width, canvas.height);
    if (image) context.drawImage(image, 0, 0, canvas.width, canvas.height);
    drawShapes(context, sample.given, GIVEN, scale);
    if (truth) drawShapes(context, truth, TRUTH, scale);
    if (prediction) drawShapes(context, prediction, PREDICTION, scale);
    canvas.dataset.drawn = image ? "photo" : "blank";
  };
  if (photo) Object.assign(new Image(), { onload: (event) => paint(event.target), onerror: () => paint(), src: photo });
  else paint();
  return canvas;
}
