// What every page needs: elements, menus and the address. Data reaches a page only as text nodes and attributes.

// `name` is a tag with its classes, as in "p.dim.note". A plain object among the children holds attributes.
function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  for (const child of children.flat()) {
    if (child?.constructor === Object) {
      for (const [key, value] of Object.entries(child)) {
        if (key.startsWith("on")) made.addEventListener(key.slice(2), value);
        else if (value !== undefined && value !== null && value !== false) made.setAttribute(key, value);
      }
    } else if (child) {
      made.append(child);
    }
  }
  return made;
}

const number = (value) => value.toLocaleString("en-US");
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// The view lives after the # of the address, so that Back, a bookmark and a pasted link all restore it.
const address = {
  read: () => new URLSearchParams(location.hash.slice(1)),
  // The address with these changes. An empty value drops its key, and a list repeats it.
  link(changes, from = address.read()) {
    const view = new URLSearchParams(from);
    if ("sample" in changes) view.delete("frame"); // It was one of the other sample's.
    for (const [key, value] of Object.entries(changes)) {
      view.delete(key);
      for (const one of [value].flat()) if (one) view.append(key, one);
    }
    return `#${view}`;
  },
  go: (changes) => (location.hash = address.link(changes)),
  // For a change that Back should skip.
  replace: (changes) => location.replace(address.link(changes)),
};

// Menus cut off the ends of long names, which is where those of checkpoints differ. So drop what they share instead.
function distinctNames(names, longest = 28) {
  const sorted = [...names].sort();
  const shared = (one, other = "") => {
    let length = 0;
    while (length < one.length && one[length] === other[length]) length++;
    return length;
  };
  const short = new Map(sorted.map((name, at) => {
    const differsAt = Math.max(shared(name, sorted[at - 1]), shared(name, sorted[at + 1]));
    if (name.length <= longest || differsAt < 20) return [name, name];
    const start = name.match(/^.{3,11}(?=[-_/. ])|^.{10}/s)[0], rest = name.slice(start.length);
    const wordStarts = [...rest.matchAll(/[-_/. ]/g)].map(({ index }) => index + 1).filter((at) => at <= differsAt - start.length);
    // The longest ending that fits, and that begins with a word before the difference.
    const from = wordStarts.find((at) => start.length + rest.length - at < longest) ?? wordStarts.at(-1);
    const isNear = from !== undefined && differsAt - start.length - from < longest - start.length;
    return [name, `${start}…${rest.slice(isNear ? from : differsAt - start.length - 8)}`];
  }));
  const uses = new Map();
  for (const label of short.values()) uses.set(label, (uses.get(label) ?? 0) + 1);
  return names.map((name) => (uses.get(short.get(name)) > 1 ? name : short.get(name)));
}

// Each option is [value, label], or { label, options } for a group of them.
function fillMenu(menu, options, chosen) {
  const option = ([value, label, title]) => element("option", { value, title }, label);
  const filled = JSON.stringify(options);
  if (menu.filledWith !== filled) {
    menu.filledWith = filled;
    menu.replaceChildren(...options.map((one) => (
      Array.isArray(one) ? option(one) : element("optgroup", { label: one.label }, one.options.map(option))
    )));
  }
  menu.value = chosen ?? "";
  if (menu.selectedIndex < 0) menu.selectedIndex = 0;
  menu.title = menu.selectedOptions[0]?.title ?? "";
}

function modelOptions(models) {
  const labels = distinctNames(models);
  return models.map((model, at) => [model, labels[at], model]);
}

// The one or two models that the address names. By default they are the first two.
function chosenModels(view, models) {
  const first = models.includes(view.get("model")) ? view.get("model") : models[0];
  const beside = view.has("alone") ? null : view.get("beside") ?? models.find((model) => model !== first);
  return models.includes(beside) && beside !== first ? [first, beside] : [first];
}

// What a new choice in the menu "model" or "beside" changes. Choosing the model on the other side swaps the two.
function modelChanges(menu, [first, second]) {
  if (menu.name === "model") return { model: menu.value, beside: menu.value === second ? first : second };
  if (menu.value === first && second) return { model: second, beside: first };
  return { model: first, beside: menu.value, alone: menu.value && menu.value !== first ? "" : "1" };
}

function orderOptions([first, second]) {
  const ofOne = [["worst", "worst first"], ["best", "best first"]];
  const ofTwo = [["gap", "largest difference"], ["ahead", "left model most ahead"], ["behind", "left model most behind"]];
  return first && second ? [...ofOne, ...ofTwo] : ofOne;
}
