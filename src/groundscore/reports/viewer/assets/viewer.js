// The large view of one sample, with all that explains its scores.

const sidesOf = (sample, answers) => [sample.truth, ...answers];
const countOf = (shapes) => Math.max(shapes.masks?.length ?? 0, shapes.boxes?.length ?? 0);
// Other frames of a video may have several, even if this one has not.
const hasSeveral = (sample, answers) => sample.video || sidesOf(sample, answers).some((one) => countOf(one) > 1);
// Each layer's name, its key, its label, and whether a sample has it.
const LAYERS = [
  ["photo", "o", "photo", (sample) => sample.photo],
  ["truth", "t", "truth", () => true],
  ["prediction", "p", "prediction", () => true],
  ["instances", "i", "instances apart", hasSeveral],
  ["labels", "l", "labels", (...both) => hasSeveral(...both) || sidesOf(...both).some((one) => one.labels)],
  ["scored", "b", "scored boxes", (_, answers) => answers.some(({ scored }) => scored?.truth.length || scored?.prediction.length)],
  ["ignored", "g", "ignored", (sample) => sample.truth.ignored || sample.video?.hasIgnored],
  ["density", "d", "density", (...both) => sidesOf(...both).some((one) => one.density)],
  ["given", "v", "given to the model", (sample) => sample.given.boxes || sample.given.points],
];
const FRAMES_IN_A_LEAP = 10;
const PAN = { ArrowLeft: { dx: 60 }, ArrowRight: { dx: -60 }, ArrowUp: { dy: 60 }, ArrowDown: { dy: -60 } };

function textBlock(title, text, isOpen = true) {
  return text && element("details.text", { open: isOpen && "" }, element("summary", title), element("pre", text));
}

function callList(calls) {
  const describe = (call, at) => element(
    "details.call",
    element("summary", element("b", `${at + 1}. ${call.step}`), element("span.dim", ` ${call.facts.join(" · ")}`)),
    ["error", "prompt", "reasoning", "reply"].map((part) => textBlock(part, call[part])),
  );
  return calls?.length && element("div.calls", element("h4", plural(calls.length, "call")), calls.map(describe));
}

class Viewer {
  // `step` is called with 1 or -1 to go through the list. Unless it `hasAllFrames`, it shows one frame of a video.
  constructor(step, { hasAllFrames = false } = {}) {
    Object.assign(this, { step, hasAllFrames });
    this.settings = { hidden: new Set(), view: WHOLE_VIEW, isLarge: true };
    this.zoom = new Zoom(this.settings, () => this.repaint());
    const button = (label, title, onclick) => element("button", { type: "button", title, "aria-label": title, onclick }, label);
    this.zoomKeys = {
      "-": () => this.zoom.move(this.picture, { factor: 1 / 1.5 }),
      "+": () => this.zoom.move(this.picture, { factor: 1.5 }),
      "=": () => this.zoomKeys["+"](),
      0: () => this.zoom.set(WHOLE_VIEW),
      z: () => this.zoom.toShapes(this.picture, (this.frame ?? this).answers),
    };
    this.parts = {
      previous: button("←", "Previous sample (k)", () => step(-1)),
      next: button("→", "Next sample (j)", () => step(1)),
      position: element("span.position", { "aria-live": "polite" }),
      zooming: element(
        "span.zooming",
        button("−", "Zoom out (-)", this.zoomKeys["-"]), button("+", "Zoom in (+)", this.zoomKeys["+"]),
        button("Fit", "Show the whole photo (0)", this.zoomKeys[0]), button("Target", "Zoom to the truth, and then to all shapes (z)", this.zoomKeys.z),
      ),
      body: element("div.body"),
      extra: element("div.extra"),
    };
    const { previous, next, position, zooming, body, extra } = this.parts;
    this.dialog = element(
      "dialog.viewer", { "aria-label": "One sample", tabindex: -1 },
      { oncancel: (event) => (event.preventDefault(), this.leave()) },
      { onclick: (event) => event.target === this.dialog && this.leave() },
      element("div.bar", previous, next, position, zooming, button("✕", "Close (Esc)", () => this.leave())),
      body, extra,
    );
    document.body.append(this.dialog);
    document.addEventListener("keydown", (event) => this.dialog.open && this.press(event));
  }

  get picture() {
    return (document.activeElement.closest(".panes canvas") ?? this.dialog.querySelector(".panes canvas"))?.picture;
  }

  leave() {
    address.go({ sample: "" });
  }

  // Returns the id of the sample that was open.
  close() {
    const id = this.sample?.id;
    this.dialog.close();
    this.sample = null;
    this.parts.body.replaceChildren();
    return id;
  }

  // `position` has a `text`, and says whether the list `hasPrevious` and `hasNext`.
  show(sample, answers, position) {
    const { parts, settings } = this;
    settings.hidden = hiddenLayers(address.read());
    parts.position.textContent = position.text;
    parts.previous.disabled = !position.hasPrevious;
    parts.next.disabled = !position.hasNext;
    const isSame = sample === this.sample && answers.length === this.answers.length && answers.every((one, at) => one === this.answers[at]);
    if (sample.id !== this.sample?.id) settings.view = WHOLE_VIEW;
    if (!isSame) {
      const timeline = sample.video && this.hasAllFrames ? new Timeline(sample.video) : null;
      Object.assign(this, { sample, answers, timeline, frame: null });
      parts.zooming.hidden = !hasPicture(sample);
      parts.body.replaceChildren(...this.describe(sample, answers).filter(Boolean));
    }
    if (!this.dialog.open) {
      this.dialog.showModal();
      this.dialog.focus();
    } else if (!this.dialog.contains(document.activeElement)) {
      this.dialog.focus();
    }
    for (const box of parts.body.querySelectorAll(".layers input")) box.checked = !settings.hidden.has(box.name);
    this.repaint();
  }

  // Another frame of the open video: its `video`, `photo`, `truth` and `answers`. The rest of the page stays as it is.
  showFrame(frame) {
    if (frame === this.frame) return;
    this.frame = frame;
    const shown = { ...this.sample, photo: frame.photo, truth: frame.truth };
    this.parts.body.querySelectorAll(".pane").forEach((pane, at) => {
      const shapes = at ? frame.answers[at - 1] : frame.truth;
      pane.querySelector("canvas")?.picture.load(shown, at ? shapes : null);
      pane.querySelector(".of-shapes").replaceChildren(captionsOf(shapes) || "");
    });
    this.timeline.follow(frame.video);
    this.repaint();
  }

  repaint() {
    this.dialog.classList.toggle("zoomed", this.settings.view.zoom > 1);
    repaint(this.parts.body);
  }

  describe(sample, answers) {
    const zoomable = (answer, label) => {
      if (!hasPicture(sample)) return null;
      const picture = new Picture(sample, answer, this.settings, `${label}. When zoomed in, the arrow keys move it.`);
      picture.canvas.tabIndex = 0;
      this.zoom.follow(picture);
      return picture.canvas;
    };
    const layer = ([name, key, label]) => element(
      "label.key", { title: `Key: ${key}` },
      element("input", { type: "checkbox", name, onchange: () => toggleLayer(name) }), element(`i.${name}`), label,
    );
    const further = (picture) => element(
      "figure",
      new Picture(picture, null, { hidden: new Set(), view: WHOLE_VIEW }, picture.title).canvas,
      element("figcaption", [picture.title, ...(picture.truth.captions ?? [])].join(" · ")),
    );
    const truth = element(
      "section.pane",
      element("p.who", element("span.name", "Truth"), sample.size && element("span.dim", sample.size.join(" × "))),
      element(
        "div",
        zoomable(null, "The truth"), element("div.of-shapes", captionsOf(sample.truth)),
        sample.remark && element("p.captions.dim", sample.remark),
        sample.pictures.length && element("div.further", sample.pictures.map(further)),
      ),
    );
    const predicted = (answer) => element(
      "section.pane",
      verdictOf(answer),
      element(
        "div",
        zoomable(answer, `The truth and the prediction of ${answer.model}`),
        answer.chart && this.timeline?.chart(answer.chart, answer.model),
        element("div.of-shapes", captionsOf(answer)),
        answer.scores?.length > 1 && element("p.captions.dim.statistics", answer.scores.slice(1).join(" · ")),
        answer.detail && element("p.captions.detail", answer.detail),
        textBlock("raw reply", answer.reply), textBlock("reasoning", answer.reasoning), callList(answer.calls),
      ),
    );
    return [
      element("h2.prompt", promptOf(sample)),
      tagList(sample),
      choiceList(sample, answers),
      hasPicture(sample) && element("div.layers", LAYERS.filter((one) => one[3](sample, answers)).map(layer)),
      sample.video?.hasObjectColours && element("p.captions.dim", "A track is hatched in the colour of the object that it answers, or in white if it answers none."),
      sample.video && (this.timeline?.root ?? element("p.captions", `This is ${frameName(sample.video)}. groundscore explore has the others.`)),
      element(answers.length > 2 ? "div.panes.many" : "div.panes", truth, answers.map(predicted)),
    ];
  }

  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input:not([type=checkbox], [type=range]), select")) return;
    const layer = LAYERS.find(([, key]) => key === event.key);
    const isPanning = event.key in PAN && event.target.matches("canvas") && this.settings.view.zoom > 1;
    const by = { j: 1, ArrowRight: 1, k: -1, ArrowLeft: -1 }[event.key];
    if (isPanning) this.zoom.move(this.picture, PAN[event.key]);
    else if (by && event.key in PAN && this.timeline) this.timeline.step(by * (event.shiftKey ? FRAMES_IN_A_LEAP : 1));
    else if (layer) toggleLayer(layer[0]);
    else if (event.key in this.zoomKeys && this.picture) this.zoomKeys[event.key]();
    else if (by && !this.parts[by > 0 ? "next" : "previous"].disabled) this.step(by);
    else return;
    event.preventDefault();
  }
}
