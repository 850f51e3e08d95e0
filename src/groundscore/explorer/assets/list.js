// The list of samples, with its menus and fields.

const SEARCH_KEYS = ["find", "where", "outcome", "metric"];

// What the server is asked for the list in this view.
function searchOf(view, benchmark) {
  const model = chosenModels(view, benchmark.models), orders = listOrders(model).map(([value]) => value);
  return {
    benchmark: benchmark.name, model, tag: view.getAll("tag"),
    ...Object.fromEntries(SEARCH_KEYS.map((key) => [key, view.get(key)])),
    order: orders.includes(view.get("order")) ? view.get("order") : "worst",
  };
}

function listOrders(models) {
  return [...orderOptions(models), ["listed", "the benchmark's own"]];
}

class SampleList {
  constructor(root) {
    this.root = root;
    this.controls = root.querySelector("form").elements;
    this.settings = { hidden: new Set(), view: WHOLE_VIEW };
    this.typed = {};
    const form = root.querySelector("form"), { find, where } = this.controls;
    const search = (changes) => address.go({ find: find.value, where: where.value, page: "", sample: "", ...changes });
    form.addEventListener("submit", (event) => (event.preventDefault(), search({})));
    form.addEventListener("input", ({ target }) => target.type === "search" && !target.value && search({}));
    form.addEventListener("change", ({ target }) => {
      if (target.type === "checkbox") toggleLayer(target.name);
      else if (["model", "beside"].includes(target.name)) search(modelChanges(target, this.search.model));
      else if (target.name === "tag") search({ tag: this.tagsWith(target.value) });
      else if (target.type !== "search") search({ [target.name]: target.value });
    });
  }

  // A value replaces another of its tag, and narrows the list beside those of other tags.
  tagsWith(chosen) {
    const nameOf = (subgroup) => subgroup.split("=")[0];
    return chosen ? [...this.search.tag.filter((one) => nameOf(one) !== nameOf(chosen)), chosen] : [];
  }

  showControls(view, benchmark, search, menus) {
    const { controls } = this, same = (values) => values.map((value) => [value, value]);
    this.search = search;
    fillMenu(controls.model, modelOptions(benchmark.models), search.model[0]);
    fillMenu(controls.beside, [["", "no other"], ...modelOptions(benchmark.models)], search.model[1]);
    const groups = menus.tags.map(([tag, values]) => ({
      label: tag, options: values.map((value) => [`${tag}=${value}`, `${tag}: ${value || "(none)"}`]),
    }));
    const withChosen = (options, chosen) => {
      const isListed = options.flatMap((one) => one.options ?? [one]).some(([value]) => value === (chosen ?? ""));
      return isListed ? options : [...options, [chosen, chosen]];
    };
    const fill = (name, options, chosen) => fillMenu(controls[name], withChosen(options, chosen), chosen);
    fill("tag", [["", "all"], ...groups], search.tag.at(-1));
    fill("outcome", [
      ["", "any"], ...same(["right", "failed", "failed by all"]),
      { label: "kind of error", options: same(menus.kinds) }, { label: "status", options: same(menus.statuses) },
    ], search.outcome);
    fill("order", listOrders(search.model), search.order);
    fill("metric", [["", "each task's own"], ...menus.metrics.map((name) => [name, `behind ${name}`])], search.metric);
    // New results must not wipe out what is being typed.
    for (const name of ["find", "where"]) {
      if (this.typed[name] !== search[name]) controls[name].value = search[name] ?? "";
      this.typed[name] = search[name];
    }
    followLayers(this.root, this.settings, view);
    const chip = (subgroup) => element(
      "a.chip", { href: address.link({ tag: search.tag.filter((one) => one !== subgroup), page: "", sample: "" }), title: "Remove this filter" },
      `${subgroup} ✕`,
    );
    this.root.querySelector(".chips").replaceChildren(...search.tag.map(chip));
  }

  clear() {
    this.page = null;
    for (const name of [".cards", ".count", ".pages", ".query pre"]) this.root.querySelector(name).replaceChildren();
  }

  showPage(page, notes) {
    const [cards, count, pages] = [".cards", ".count", ".pages"].map((name) => this.root.querySelector(name));
    if (page !== this.page) {
      const focused = document.activeElement.closest(".card")?.dataset.id, turned = pages.contains(document.activeElement);
      cards.classList.toggle("single", this.search.model.length < 2);
      cards.replaceChildren(...page.samples.map((sample) => card(sample, sample.answers, this.settings)));
      if (this.page && page.page !== this.page.page) scrollTo(0, 0);
      if (turned || focused) focusCard(cards, turned ? page.samples[0]?.id : focused);
      this.page = page;
    }
    notes.samples.forEach(({ isExcluded }, at) => cards.children[at].classList.toggle("is-excluded", isExcluded));
    const range = `${number(page.start + 1)} to ${number(page.start + page.samples.length)} of `;
    count.replaceChildren(
      page.total ? `${page.total > page.samples.length ? range : ""}${plural(page.total, "sample")}. ` : "No sample matches. ",
      this.search.model.length > 1 ? `Outcome, order and scores in the condition go by ${this.search.model[0]}. ` : "",
      page.total ? element("a", { href: apiAddress("ids", this.search), download: "ids.txt" }, "Download their ids") : "",
    );
    const turn = (label, rel, to) => element("a", { rel, href: address.link({ page: String(to), sample: "" }) }, label);
    pages.replaceChildren(...[
      page.before !== null && turn("← Previous", "prev", page.page - 1),
      page.after !== null && turn("Next →", "next", page.page + 1),
    ].filter(Boolean));
    this.root.querySelector(".query pre").textContent = page.sql;
  }

  // Where the open sample stands in the list.
  positionOf(id) {
    const { page } = this, at = page?.samples.findIndex((sample) => sample.id === id) ?? -1;
    if (at < 0) return { text: "" };
    const place = page.start + at + 1;
    return { text: `${number(place)} of ${number(page.total)}`, hasPrevious: place > 1, hasNext: place < page.total };
  }

  step(by) {
    const { page } = this, from = page.samples.findIndex((sample) => sample.id === address.read().get("sample"));
    const next = page.samples[from + by], beyond = by > 0 ? page.after : page.before;
    if (from < 0) return; // The next page is still on its way.
    if (next) address.replace({ sample: next.id });
    else if (beyond !== null) address.replace({ sample: beyond, page: String(page.page + by) });
  }
}
