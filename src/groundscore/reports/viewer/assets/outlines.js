// From a mask in COCO's compressed RLE to its outline, which stays sharp at any zoom and needs no buffer of pixels.

// For each column, the rows at which foreground starts and stops.
function columnEdges([height, width, text]) {
  const columns = Array.from({ length: width }, () => []);
  const runs = [];
  for (let at = 0, pixel = 0; at < text.length; ) {
    let run = 0, shift = 0, code;
    do {
      code = text.charCodeAt(at++) - 48;
      run += (code & 31) * 2 ** shift;
      shift += 5;
    } while (code & 32);
    if (code & 16) run -= 2 ** shift;
    if (runs.length > 2) run += runs[runs.length - 2];
    const end = pixel + run;
    // A run of foreground may go on through several columns.
    while (runs.length % 2 && pixel < end) {
      const x = Math.floor(pixel / height), stop = Math.min(end, (x + 1) * height);
      columns[x].push(pixel - x * height, stop - x * height);
      pixel = stop;
    }
    runs.push(run);
    pixel = end;
  }
  return columns;
}

// The border as steps from corner to corner, with the foreground always on the right.
function borderSteps(columns, height) {
  const steps = new Map();
  const step = (x0, y0, x1, y1) => {
    const from = x0 * (height + 1) + y0;
    if (!steps.has(from)) steps.set(from, []);
    steps.get(from).push(x1 * (height + 1) + y1);
  };
  for (let x = 0; x <= columns.length; x++) {
    const left = columns[x - 1] ?? [], right = columns[x] ?? [];
    for (let at = 0; at < right.length; at += 2) {
      step(x, right[at], x + 1, right[at]);
      step(x + 1, right[at + 1], x, right[at + 1]);
    }
    // Between two columns, the border runs wherever just one of them is foreground.
    for (let l = 0, r = 0, y = 0; l < left.length || r < right.length; ) {
      const next = Math.min(left[l] ?? Infinity, right[r] ?? Infinity);
      if (next > y && l % 2 && !(r % 2)) step(x, y, x, next);
      if (next > y && r % 2 && !(l % 2)) step(x, next, x, y);
      if (left[l] === next) l++;
      else r++;
      y = next;
    }
  }
  return steps;
}

const outlines = new WeakMap();

// `path` and `box` are in shares of the mask's width and height. An empty mask has no box.
function outlineOf(mask) {
  if (outlines.has(mask)) return outlines.get(mask);
  const [height, width] = mask, steps = borderSteps(columnEdges(mask), height);
  const path = new Path2D(), box = [1, 1, 0, 0];
  const visit = (corner, draw) => {
    const x = Math.floor(corner / (height + 1)) / width, y = (corner % (height + 1)) / height;
    path[draw](x, y);
    box.splice(0, 4, Math.min(box[0], x), Math.min(box[1], y), Math.max(box[2], x), Math.max(box[3], y));
  };
  for (const [start, ends] of steps) {
    while (ends.length) {
      visit(start, "moveTo");
      for (let corner = ends.pop(); corner !== start; corner = steps.get(corner).pop()) visit(corner, "lineTo");
      path.closePath();
    }
  }
  outlines.set(mask, { path, box: steps.size ? box : null });
  return outlines.get(mask);
}
