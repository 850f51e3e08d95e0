// A sample as a card in a list, and the parts that the large view has too.

function hiddenLayers(view) {
  return new Set((view.get("hide") ?? "").split(",").filter(Boolean));
}

function toggleLayer(layer) {
  const hidden = hiddenLayers(address.read());
  if (!hidden.delete(layer)) hidden.add(layer);
  address.replace({ hide: [...hidden].join(",") });
}

function repaint(root) {
  for (const canvas of root.querySelectorAll("canvas")) canvas.picture.paint();
}

// Gives the cards in `root` the layers of the view. Behind an open sample, that can wait.
function followLayers(root, settings, view) {
  const hidden = hiddenLayers(view);
  for (const box of root.querySelectorAll(".key input")) box.checked = !hidden.has(box.name);
  if (view.has("sample") || String([...hidden]) === String([...settings.hidden])) return;
  settings.hidden = hidden;
  repaint(root);
}

function promptOf(sample) {
  return sample.prompt || element("span.dim", "(no instruction)");
}

function tagList(sample) {
  const tags = [sample.task, ...sample.tags.map(([tag, value]) => `${tag}: ${value}`)];
  return element("p.about", "id", element("code.id", sample.id), tags.map((tag) => element("span", tag)));
}

// The options with their letters. Each names the models that chose it.
function choiceList(sample, answers) {
  return sample.choices.length && element("ol.choices", sample.choices.map((choice) => element(
    choice.isRight ? "li.right" : "li",
    element("b", `${choice.letter}. `),
    choice.text,
    choice.isRight && element("span.badge.true", "✓ truth"),
    answers.filter((answer) => answer.chosen?.includes(choice.letter)).map((answer) => element("span.badge", answer.model)),
  )));
}

function captionsOf(shapes, lead) {
  return shapes.captions?.length && element("p.captions", lead && element("b", lead), shapes.captions.join(" · "));
}

function verdictOf(answer, label = answer.model) {
  return element(
    "p.who",
    element("span.name", { title: answer.model }, label),
    answer.status === "ok" ? element("span.score", answer.scores[0]) : element("span.status", answer.status),
    answer.status === "ok" && answer.kind && element("span.badge.kind", answer.kind),
  );
}

// `place` holds what the address of its large view needs beside its id.
function card(sample, answers, settings, place = {}) {
  // The address may have changed since the card was made, as when a layer was hidden.
  const current = () => address.link({ ...place, sample: sample.id });
  const link = () => ({ href: current(), onclick: (event) => (event.currentTarget.href = current()) });
  const labels = distinctNames(answers.map((answer) => answer.model));
  const side = (answer, at) => element(
    "div.side",
    verdictOf(answer, labels[at]),
    hasPicture(sample) && element(
      "a", link(), { tabindex: -1 },
      new Picture(sample, answer, settings, `The truth and the prediction of ${answer.model}`).canvas,
    ),
    captionsOf(answer),
    answer.detail && element("p.captions.dim", answer.detail),
    answer.reply && element("pre.reply", answer.reply),
  );
  const made = element(
    "article.card",
    element("a.prompt", link(), promptOf(sample)),
    tagList(sample),
    choiceList(sample, answers),
    captionsOf(sample.truth, sample.video ? `Truth in frame ${sample.video.frame}: ` : "Truth: "),
    element("div.sides", answers.map(side)),
  );
  made.dataset.id = sample.id;
  return made;
}

// So that the keyboard goes on from where the large view ended.
function focusCard(root, id) {
  [...root.querySelectorAll(".card")].find((one) => one.dataset.id === id)?.querySelector(".prompt").focus();
}
