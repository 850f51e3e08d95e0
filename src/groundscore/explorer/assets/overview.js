// A benchmark's figures. Each is a link to the samples behind it.

const SPAN_TAGS = { bold: "b", underline: "u", mark: "sup" };

function spansOf(cell) {
  return cell.map(([text, style]) => (style in SPAN_TAGS ? element(SPAN_TAGS[style], text) : text));
}

function tableOf(headings, rows) {
  return element("div.scroll", element("table", element("thead", element("tr", headings)), element("tbody", rows)));
}

function noteList(lines) {
  return lines.length && element("ul.notes", lines.map((line) => element("li", line)));
}

class Overview {
  constructor(root) {
    this.root = root;
  }

  show(benchmark, figures, notes) {
    if (figures === this.figures && notes === this.notes) return;
    Object.assign(this, { benchmark, figures, notes });
    const focused = this.root.contains(document.activeElement) && document.activeElement.name;
    this.root.replaceChildren(...[this.leaderboard(), this.subgroups(), this.outcomes(), this.excluded()].filter(Boolean));
    if (focused) this.root.querySelector(`[name=${focused}]`)?.focus();
  }

  // A paper's figures have no samples to lead to.
  samplesLink(row, search, ...content) {
    if (!row.hasSamples) return element("span", ...content);
    const view = { benchmark: this.benchmark.name, view: "samples", model: row.model, alone: "1", ...search };
    return element("a", { href: address.link(view, "") }, ...content);
  }

  modelCell(row) {
    return element("td.words", this.samplesLink(row, {}, row.model));
  }

  menu(name, label, options, chosen) {
    const menu = element("select", { name, onchange: () => address.go({ [name]: menu.value }) });
    fillMenu(menu, options.map((option) => [option, option]), chosen);
    return element("label", label, menu);
  }

  leaderboard() {
    const { metrics, metric, rows, notes, glossary } = this.figures;
    const line = (row) => {
      const [name, ...cells] = row.cells, coverage = cells.pop();
      return element(
        "tr",
        element("td.words", element("span.rank", String(row.rank ?? "–")), this.samplesLink(row, {}, spansOf(name))),
        cells.map((cell, at) => element("td", this.samplesLink(row, { metric: metrics[at].name }, spansOf(cell)))),
        element("td", this.samplesLink(row, { outcome: "ok" }, spansOf(coverage))),
      );
    };
    const heading = (one) => element(
      "th", { "aria-sort": one.name === metric && "other" },
      element("a", { href: address.link({ metric: one.name }), title: one.about }, one.heading),
    );
    const meanings = Object.entries(glossary).flatMap(([title, entries]) => [
      element("h4", title),
      element("dl.glossary", entries.flatMap(([term, meaning]) => [element("dt", term), element("dd", meaning)])),
    ]);
    return element(
      "section.panel.leaderboard",
      element("h3", "Leaderboard", element("span", `ranked by ${metric}; every number leads to its samples`)),
      tableOf([element("th.words", "model"), ...metrics.map(heading), element("th", "ok")], rows.map(line)),
      noteList(notes),
      element("details", element("summary", "What the names and the signature mean"), meanings),
    );
  }

  subgroups() {
    const { subgroups, metric, metrics, rows } = this.figures;
    if (!subgroups) return null;
    const { columns, total, by } = subgroups;
    const heading = (column) => element(
      "th.model", column.label, column.metric !== metric && element("small", column.metric),
      element("small", `n = ${number(column.size)}`),
    );
    const cell = (row, column) => {
      if (!Object.hasOwn(column.cells, row.model)) return element("td.shade", "–");
      const { text, mark, shade } = column.cells[row.model], search = { tag: column.subgroup, metric: column.metric };
      return element(`td.shade.h${shade}`, this.samplesLink(row, search, text, mark && element("sup", mark)));
    };
    return element(
      "section.panel.heat",
      element("h3", "Subgroups"),
      element(
        "div.controls",
        this.menu("by", "By", subgroups.groupings, by), this.menu("metric", "Metric", metrics.map(({ name }) => name), metric),
      ),
      tableOf(
        [element("th.words", "model"), ...columns.map(heading)],
        rows.map((row) => element("tr", this.modelCell(row), columns.map((column) => cell(row, column)))),
      ),
      noteList([
        ...subgroups.notes,
        total > columns.length && `These are the first ${columns.length} of ${number(total)} subgroups.`,
      ].filter(Boolean)),
    );
  }

  outcomes() {
    const rows = this.figures.rows.filter((row) => row.hasSamples);
    const outcomes = this.figures.outcomes.filter(({ name }) => name !== "ok");
    const count = (row, { name, counts }) => element(
      "td", Object.hasOwn(counts, row.model) ? this.samplesLink(row, { outcome: name }, number(counts[row.model])) : element("span.dim", "0"),
    );
    const heading = ({ name, about, isStatus }) => element("th", { title: about }, isStatus ? `status ${name}` : name);
    return rows.length && element(
      "section.panel.outcomes",
      element("h3", "Outcomes", element("span", "samples by their kind of error; a status counts some of them again")),
      tableOf(
        [element("th.words", "model"), ...outcomes.map(heading)],
        rows.map((row) => element("tr", this.modelCell(row), outcomes.map((outcome) => count(row, outcome)))),
      ),
      rows.length > 1 && element("p.more-links", this.samplesLink(rows[0], { outcome: "failed by all", alone: "" }, "The samples that every model fails")),
      element(
        "details", element("summary", "What the kinds mean"),
        element("dl.glossary", outcomes.filter(({ about }) => about).flatMap(({ name, about }) => [element("dt", name), element("dd", about)])),
      ),
    );
  }

  // They leave the store with the next run, so this is where they can be taken back.
  excluded() {
    const { excluded, excludedCount, excludeFile } = this.notes, message = element("p.count", { role: "status" });
    const line = (id) => element("li", element("code", id), element("button", {
      type: "button", "aria-label": `Take back ${id}`,
      onclick: () => writeNote({ benchmark: this.benchmark.name, id, excluded: false }, message),
    }, "Take back"));
    const part = excludedCount > excluded.length ? `; these are the last ${excluded.length}` : "";
    return excludedCount && element(
      "section.panel.excluded",
      element("h3", "Excluded", element("span", `${plural(excludedCount, "sample")} in ${excludeFile}${part}`)),
      element("ul", excluded.map(line)), message,
    );
  }
}
