// Tagging and excluding the open sample. The notes go to the project's files, and the next run applies them.

// Returns whether it was written. `message` tells the user either way.
async function writeNote(note, message) {
  try {
    const { file, others } = await send("notes", note);
    message.textContent = `Saved in ${file}${others.length ? `, which also applies to ${others.join(", ")}` : ""}. The figures follow with the next run.`;
    message.classList.remove("failed");
  } catch (error) {
    message.textContent = `Not saved: ${error.message}`;
    message.classList.add("failed");
    return false;
  }
  forget("notes", "project");
  await followAddress();
  return true;
}

// It stays in place while results change, so that nothing is lost of what the user is typing.
class NoteForm {
  constructor(root) {
    const field = (name, label, more) => element("label", label, element("input", { name, required: "", ...more }));
    this.message = element("p.count", { role: "status" });
    this.tags = element("p.chips");
    this.names = element("datalist", { id: "tag-names" });
    this.exclude = element("button", { type: "button", onclick: () => this.write({ excluded: !this.isExcluded }) });
    this.everyModel = element("input", { type: "checkbox", name: "all", onchange: () => address.replace({ all: this.everyModel.checked && "1" }) });
    this.everyLabel = element("span");
    this.form = element(
      "form.controls", { autocomplete: "off", onsubmit: (event) => (event.preventDefault(), this.addTag()) },
      field("tag", "Tag", { list: "tag-names", placeholder: "such as problem", autocapitalize: "off" }),
      field("value", "Value", { placeholder: "such as wrong mask" }),
      element("button", "Add tag"), this.exclude, this.names,
    );
    root.append(
      element("label.key", this.everyModel, this.everyLabel),
      element("div.note-form", this.form, this.tags, this.message),
    );
  }

  write(note) {
    return writeNote({ ...this.sample, ...note }, this.message);
  }

  async addTag() {
    const { tag, value } = this.form.elements;
    if (await this.write({ tag: tag.value, value: value.value })) viewer.dialog.focus();
  }

  show(benchmark, id, notes, view) {
    if (this.sample?.id !== id || this.sample.benchmark !== benchmark.name) this.message.textContent = "";
    const [{ isExcluded, tags }] = notes.samples, count = benchmark.models.length;
    Object.assign(this, { sample: { benchmark: benchmark.name, id }, isExcluded });
    this.exclude.textContent = isExcluded ? "Excluded: take it back" : "Exclude this sample";
    this.exclude.setAttribute("aria-pressed", isExcluded);
    this.everyModel.checked = view.has("all");
    this.everyModel.parentElement.hidden = count === chosenModels(view, benchmark.models).length;
    this.everyLabel.textContent = count > MOST_MODELS ? `show ${MOST_MODELS} of the ${count} models` : `show all ${count} models`;
    this.names.replaceChildren(...notes.tagNames.map((value) => element("option", { value })));
    this.tags.replaceChildren(...tags.map(([tag, value]) => element(
      "button.chip", { type: "button", title: "Remove this tag", onclick: () => this.write({ tag }) }, `${tag}: ${value} ✕`,
    )));
  }
}
