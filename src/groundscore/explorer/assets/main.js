// Draws whatever the address names, and draws it again when a run has brought new results.

const POLL_MS = 2000;
const MOST_MODELS = 24;
const byId = (id) => document.getElementById(id);
const overview = new Overview(byId("overview"));
const list = new SampleList(byId("list"));
const viewer = new Viewer((by) => list.step(by), { hasAllFrames: true });
const noteForm = new NoteForm(viewer.parts.extra);

let drawings = 0;
let version = null;

function showProblem(message) {
  Object.assign(byId("problem"), { hidden: !message, textContent: message ?? "" });
}

// It leaves unchanged links alone, so that the keyboard keeps its place.
function showLinks(root, links) {
  const wanted = links.map(([label, href, isCurrent]) => element("a", { href, "aria-current": String(isCurrent) }, label));
  if (wanted.length !== root.children.length) return root.replaceChildren(...wanted);
  wanted.forEach((link, at) => {
    const shown = root.children[at];
    for (const { name, value } of link.attributes) shown.setAttribute(name, value);
    if (shown.textContent !== link.textContent) shown.textContent = link.textContent;
  });
}

function showFrame(project, benchmark, view, isList) {
  document.title = `${benchmark.name} · ${project.name} · groundscore`;
  byId("project").textContent = project.name;
  const carried = (models) => Object.fromEntries([
    "view", "alone", ...["model", "beside"].filter((key) => models.includes(view.get(key))),
  ].map((key) => [key, view.get(key)]));
  showLinks(byId("benchmarks"), project.benchmarks.map(({ name, models }) => (
    [name, address.link({ benchmark: name, ...carried(models) }, ""), name === benchmark.name]
  )));
  showLinks(byId("views"), [
    ["Overview", address.link({ benchmark: benchmark.name }, ""), !isList],
    ["Samples", address.link({ benchmark: benchmark.name, view: "samples" }, ""), isList],
  ]);
  const facts = `${plural(benchmark.size, "sample")} · ${plural(benchmark.models.length, "model")} · protocol ${benchmark.protocol}`;
  byId("heading").replaceChildren(benchmark.name, element("span", facts));
  byId("warnings").replaceChildren(...project.warnings.slice(0, 3).map((text) => element("p.warning", element("b", "Warning: "), text)));
  byId("overview").hidden = isList;
  byId("list").hidden = !isList;
}

// The scores can be shown even while a file of notes cannot be read.
function notesOn(benchmark, ids) {
  const none = { samples: ids.map(() => ({ isExcluded: false, tags: [] })), tagNames: [], excluded: [] };
  return ask("notes", { benchmark: benchmark.name, id: ids }).catch(() => none);
}

// The server's reason why a sample's photo cannot be shown, if there is one.
async function photoProblem(sample) {
  const response = sample.photo && await fetch(sample.photo);
  return response && !response.ok ? `No photo: ${(await response.json()).error}` : null;
}

// The sample itself holds the frame that its card shows. A number that the video lacks stands for the nearest.
async function frameOf(sample, asked, named) {
  const frame = Math.max(0, Math.min(sample.video.length - 1, Number.parseInt(named, 10)));
  return Number.isNaN(frame) || frame === sample.video.frame ? sample : ask("frame", { ...asked, frame: String(frame) });
}

// `wait` resolves as its promise does, unless the address has changed meanwhile. Then it never does.
async function draw(view, wait) {
  const project = await wait(ask("project"));
  const named = view.get("benchmark");
  const benchmark = project.benchmarks.find(({ name }) => name === named) ?? project.benchmarks[0];
  if (!benchmark) throw new Error("The store has no benchmark yet. Run: groundscore run");
  const isList = view.get("view") === "samples" || view.has("sample");
  showFrame(project, benchmark, view, isList);
  if (named && named !== benchmark.name) throw new Error(`The store has no benchmark "${named}". Choose one above.`);
  if (!isList) {
    if (viewer.sample) viewer.close();
    const figures = await wait(ask("overview", { benchmark: benchmark.name, metric: view.get("metric"), by: view.get("by") }));
    return overview.show(benchmark, figures, await wait(notesOn(benchmark, [])));
  }

  const search = searchOf(view, benchmark), id = view.get("sample");
  list.showControls(view, benchmark, search, await wait(ask("menus", { benchmark: benchmark.name })));
  const absent = [view.get("model"), view.get("beside")].find((name) => name && !benchmark.models.includes(name));
  if (absent) throw new Error(`${benchmark.name} has no model "${absent}". Choose another, or start again with Samples.`);
  const page = await wait(ask("samples", { ...search, page: view.get("page") }));
  list.showPage(page, await wait(notesOn(benchmark, page.samples.map((sample) => sample.id))));
  if (!id) return viewer.sample && focusCard(list.root, viewer.close());

  const model = view.has("all") ? [...new Set([...search.model, ...benchmark.models])].slice(0, MOST_MODELS) : search.model;
  const sample = await wait(ask("sample", { benchmark: benchmark.name, id, model })).catch((error) => {
    throw Object.assign(error, { isOfSample: true });
  });
  if (!("remark" in sample)) sample.remark = await wait(photoProblem(sample));
  noteForm.show(benchmark, id, await wait(notesOn(benchmark, [id])), view);
  const frame = sample.video && await wait(frameOf(sample, { benchmark: benchmark.name, id, model }, view.get("frame")));
  viewer.show(sample, sample.answers, list.positionOf(id));
  if (frame) viewer.showFrame(frame);
}

async function followAddress() {
  const own = ++drawings, never = new Promise(() => {});
  const wait = (promise) => promise.then((value) => (own === drawings ? value : never));
  document.body.setAttribute("aria-busy", true);
  try {
    await draw(address.read(), wait);
    showProblem(null);
  } catch (error) {
    if (own !== drawings) return;
    // What was shown before must not pass for the answer. But a sample that is gone leaves its list standing.
    if (!error.isOfSample) list.clear();
    byId("overview").hidden = true;
    if (viewer.sample) viewer.close();
    showProblem(error.message);
  }
  document.body.setAttribute("aria-busy", false);
}

async function poll() {
  try {
    const latest = document.hidden && version ? version : await answerOf("api/version");
    if (latest !== version) {
      version = latest;
      forget();
      followAddress();
    }
  } catch (error) {
    version = null;
    showProblem(error.message);
  }
  setTimeout(poll, POLL_MS);
}

document.addEventListener("keydown", (event) => {
  if (viewer.dialog.open || event.ctrlKey || event.metaKey || event.target.matches("input:not([type=checkbox]), select")) return;
  if (event.key === "/" && !list.root.hidden) list.controls.find.focus();
  else if ("[]".includes(event.key)) list.root.querySelector(event.key === "[" ? "[rel=prev]" : "[rel=next]")?.click();
  else return;
  event.preventDefault();
});
addEventListener("hashchange", followAddress);
poll();
