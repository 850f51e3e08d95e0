// The gallery's filters and cards, and the benchmarks' tabs. All of them follow the address.

const PAGE = 12;
// Each order sorts by a rising key. `ofRange` is the lowest key that a sample in a range of merits or gaps can have.
const ORDERS = {
  worst: { key: (first) => first, ofRange: ([low]) => low },
  best: { key: (first) => -first, ofRange: ([, high]) => -high },
  gap: { key: (first, second) => -Math.abs(first - second), ofRange: ([low, high]) => -Math.max(-low, high), isOfPair: true },
  ahead: { key: (first, second) => second - first, ofRange: ([, high]) => -high, isOfPair: true },
  behind: { key: (first, second) => first - second, ofRange: ([low]) => low, isOfPair: true },
};

class Gallery {
  constructor(root) {
    this.root = root;
    this.data = JSON.parse(root.querySelector("script").textContent);
    for (const sample of this.data.samples) {
      sample.tags = sample.groups.map((at) => this.data.groups[at]);
      for (const pictured of [sample, ...sample.pictures]) pictured.photo = this.data.photos[pictured.photo];
    }
    this.controls = Object.fromEntries([...root.querySelectorAll("[name]")].map((one) => [one.name, one]));
    this.settings = { hidden: new Set(), view: WHOLE_VIEW };
    const section = { benchmark: root.closest(".benchmark").dataset.name };
    root.addEventListener("change", ({ target }) => {
      if (target.type === "checkbox") return toggleLayer(target.name);
      const isModel = ["model", "beside"].includes(target.name);
      address.go({ ...section, ...(isModel ? modelChanges(target, this.models) : { [target.name]: target.value }) });
    });
    root.querySelector(".more").addEventListener("click", () => this.showCards(this.shown + 2 * PAGE));
  }

  answers(sample) {
    return this.models.map((model) => sample.answers[this.data.models.indexOf(model)]);
  }

  follow(view) {
    const { data, controls } = this;
    this.models = chosenModels(view, data.models);
    const statuses = new Set([
      ...data.samples.flatMap((sample) => sample.answers.map((answer) => answer.status)),
      ...data.leftOut.byModel.flatMap(([ofAll]) => Object.keys(ofAll)),
    ]);
    fillMenu(controls.model, modelOptions(data.models), this.models[0]);
    fillMenu(controls.beside, [["", "no other"], ...modelOptions(data.models)], this.models[1]);
    fillMenu(controls.group, [["", "all"], ...data.groups.map((group, at) => [at, group.join(": ")])], view.get("group"));
    fillMenu(controls.status, [["", "any"], ...[...statuses].sort().map((status) => [status, status])], view.get("status"));
    fillMenu(controls.order, orderOptions(this.models), view.get("order"));
    followLayers(this.root, this.settings, view);

    const search = JSON.stringify([this.models, controls.group.value, controls.status.value, controls.order.value]);
    if (search !== this.search) {
      this.search = search;
      this.find(controls.group.value, controls.status.value, ORDERS[controls.order.value]);
      this.root.querySelector(".cards").replaceChildren();
      this.shown = 0;
      this.showCards(PAGE);
    }
  }

  // Sets the samples that are `found`, how many the gallery `lacks`, and how many stand in their `truePlaces`.
  find(group, status, order) {
    const key = (sample) => {
      const merits = this.answers(sample).slice(0, order.isOfPair ? 2 : 1).map((answer) => answer.merit);
      return merits.includes(null) ? 9 : order.key(...merits); // Unscored samples come last in every order.
    };
    const isAnswered = (sample) => Number(this.answers(sample)[0].status === "ok");
    this.found = this.data.samples
      .filter((sample) => !group || sample.groups.includes(Number(group)))
      .filter((sample) => !status || this.answers(sample)[0].status === status)
      .sort((a, b) => key(a) - key(b) || (isAnswered(a) - isAnswered(b)) * (order === ORDERS.best ? -1 : 1));

    const place = group ? Number(group) + 1 : 0;
    const byStatus = this.data.leftOut.byModel[this.data.models.indexOf(this.models[0])][place];
    const absent = Object.entries(byStatus).filter(([name]) => !status || name === status).map(([, entry]) => entry);
    const ranges = order.isOfPair ? [this.gapRange(place)] : absent.map(([, range]) => range);
    const limit = Math.min(...ranges.filter(Boolean).map(order.ofRange));
    this.lacks = absent.reduce((sum, [count]) => sum + count, 0);
    this.truePlaces = this.lacks ? this.found.filter((sample) => key(sample) <= limit).length : this.found.length;
  }

  // Of the first model's merit less the second's, among the samples that are left out. For most pairs it is unknown.
  gapRange(place) {
    const pair = this.data.leftOut.gaps.find(([one, other]) => this.models.includes(one) && this.models.includes(other));
    const range = pair ? pair[2][place] : [-1, 1];
    return range && pair?.[0] !== this.models[0] ? [-range[1], -range[0]] : range;
  }

  showCards(count) {
    const cards = this.root.querySelector(".cards"), { found, lacks, truePlaces } = this;
    cards.classList.toggle("single", this.models.length < 2);
    for (; this.shown < Math.min(count, found.length); this.shown++) {
      if (this.shown === truePlaces) {
        cards.append(element("p.break", "From here on, samples that this report does not hold may belong in between."));
      }
      const sample = found[this.shown];
      cards.append(card(sample, this.answers(sample), this.settings, { benchmark: this.root.closest(".benchmark").dataset.name }));
    }
    this.root.querySelector(".more").hidden = this.shown >= found.length;
    const total = plural(found.length + lacks, "sample");
    const inOrder = truePlaces ? `The first ${number(truePlaces)} would come first among all of them too.` : "";
    const held = lacks
      ? `This report holds only ${number(found.length)} of the ${total} in this selection. ${inOrder} groundscore explore has all.`
      : `All ${total} of this selection.`;
    this.root.querySelector(".count").textContent = found.length + lacks
      ? `${held} Status and order go by ${this.models[0]}.`
      : `No sample matches for ${this.models[0]}.`;
  }
}

const galleries = new Map();
let gallery = null;
const viewer = new Viewer((by) => {
  address.replace({ sample: gallery.found[gallery.found.indexOf(viewer.sample) + by].id });
});

function followAddress() {
  const view = address.read(), sections = [...document.querySelectorAll(".benchmark")];
  // The tabs are plain anchors, so that they also work without scripts.
  const anchored = document.getElementById([...view.keys()][0] ?? "")?.closest(".benchmark");
  const current = sections.find((section) => section.dataset.name === view.get("benchmark")) ?? anchored ?? sections[0];
  for (const section of sections) section.hidden = section !== current;
  for (const link of document.querySelectorAll("nav a")) link.setAttribute("aria-current", link.hash === `#${current.id}`);

  const root = current?.querySelector(".gallery");
  if (root && !galleries.has(root)) galleries.set(root, new Gallery(root));
  gallery = galleries.get(root);
  gallery?.follow(view);
  // The browser could not scroll to it while its benchmark was hidden.
  if (root && location.hash === `#${root.id}`) root.scrollIntoView();

  const sample = gallery?.data.samples.find((one) => one.id === view.get("sample"));
  if (sample) {
    const at = gallery.found.indexOf(sample), count = gallery.found.length;
    const position = { text: at < 0 ? "" : `${at + 1} of ${count}`, hasPrevious: at > 0, hasNext: at >= 0 && at + 1 < count };
    viewer.show(sample, gallery.answers(sample), position);
  } else if (viewer.sample) {
    focusCard(current, viewer.close());
  }
}

addEventListener("hashchange", followAddress);
// A browser may restore the menus of an earlier visit after this script has run.
addEventListener("pageshow", followAddress);
followAddress();
