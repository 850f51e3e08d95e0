// Talking to the server. Answers are kept for as long as the results stay the same.

const MOST_KEPT = 12;
const kept = new Map();

function apiAddress(name, asked = {}) {
  return `api/${name}?${address.link(asked, "").slice(1)}`;
}

async function answerOf(target, options) {
  const response = await fetch(target, options).catch(() => {
    throw new Error("The explorer does not answer. If it has stopped, start it again: groundscore explore");
  });
  const content = await response.json().catch(() => ({ error: `The explorer failed (${response.status}). Its terminal says why.` }));
  if (!response.ok) throw new Error(content.error);
  return content;
}

// The same question gets the very same object, by which a view knows that it need not be drawn again.
function ask(name, asked) {
  const target = apiAddress(name, asked), answer = kept.get(target) ?? answerOf(target);
  kept.delete(target);
  kept.set(target, answer);
  if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
  answer.catch(() => kept.delete(target));
  return answer;
}

function forget(...names) {
  for (const target of kept.keys()) {
    if (!names.length || names.some((name) => target.startsWith(`api/${name}?`))) kept.delete(target);
  }
}

function send(name, content) {
  return answerOf(`api/${name}`, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(content) });
}
