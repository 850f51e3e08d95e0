// Stepping through a video: the slider, and each model's chart of its J in every frame.

// A browser ignores a page that changes its address much more often than this.
const ADDRESS_PAUSE_MS = 60;

function svgElement(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

const countsIn = (video, frame) => frame >= video.counted[0] && frame <= video.counted[1];

function frameName(video) {
  const counts = countsIn(video, video.frame) ? "" : " does not count";
  return `frame ${video.frame} (0 to ${video.length - 1})${counts}`;
}

class Timeline {
  constructor(video) {
    Object.assign(this, { video, wanted: null, cursors: [] });
    this.slider = element("input", {
      type: "range", min: 0, max: video.length - 1, step: 1, "aria-label": "Frame", oninput: () => this.go(this.slider.valueAsNumber),
    });
    this.label = element("span.frame");
    const button = (label, title, by) => element("button", { type: "button", title, "aria-label": title, onclick: () => this.step(by) }, label);
    this.root = element("div.timeline", button("‹", "Previous frame (←)", -1), this.slider, button("›", "Next frame (→)", 1), this.label);
  }

  // Shows which frame is drawn.
  follow(video) {
    this.label.textContent = [frameName(video), video.file].filter(Boolean).join(" · ");
    if (this.wanted === null) this.point(video.frame);
  }

  point(frame) {
    this.slider.value = frame;
    for (const cursor of this.cursors) cursor.setAttribute("d", `M${frame + 0.5} 0V1`);
  }

  step(by) {
    this.go(this.slider.valueAsNumber + by);
  }

  // While one frame loads, only the last wish is kept, so that dragging never builds up a queue.
  go(frame) {
    const isWaiting = this.wanted !== null;
    this.wanted = Math.max(0, Math.min(this.video.length - 1, frame));
    this.point(this.wanted);
    if (!isWaiting) this.send();
  }

  send(sent = null) {
    const isLoading = sent !== null && document.body.getAttribute("aria-busy") === "true";
    if (!this.root.isConnected || (!isLoading && sent === this.wanted)) {
      this.wanted = null;
      return;
    }
    if (!isLoading) address.replace({ frame: String(this.wanted) });
    setTimeout((frame) => this.send(frame), ADDRESS_PAUSE_MS, isLoading ? sent : this.wanted);
  }

  // A frame is one unit wide, and J runs from 0 at the bottom to 1 at the top.
  chart({ mean, objects }, model) {
    const { length, counted: [first, last] } = this.video;
    const steps = (values) => values.slice(first, last + 1).map((value, at) => `${first + at} ${1 - value}h1`).join("L");
    const path = (name, d, more = {}) => svgElement("path", { class: name, d, ...more });
    const cursor = path("cursor", "");
    const chart = svgElement(
      "svg", { viewBox: `0 0 ${length} 1`, preserveAspectRatio: "none", role: "img", "aria-label": `The J of ${model} in each frame` },
      path("uncounted", `M0 0H${first}V1H0ZM${last + 1} 0H${length}V1H${last + 1}Z`),
      path("mean", `M${first} 1L${steps(mean)}V1Z`),
      path("half", `M0 0.5H${length}`),
      ...objects.map((values, at) => path("object", `M${steps(values)}`, { stroke: OBJECT_COLOURS[at % OBJECT_COLOURS.length] })),
      cursor,
    );
    const choose = (event) => {
      const { left, width } = chart.getBoundingClientRect();
      if (event.buttons === 1) this.go(Math.floor((event.clientX - left) / width * length));
    };
    chart.addEventListener("pointerdown", (event) => (chart.setPointerCapture(event.pointerId), choose(event)));
    chart.addEventListener("pointermove", choose);
    this.cursors.push(cursor);
    const key = ["J in each frame, from 0 to 100%", objects.length && "lines: each object", first > 0 && "grey: does not count"];
    return element("figure.frame-chart", chart, element("figcaption", key.filter(Boolean).join(" · ")));
  }
}
