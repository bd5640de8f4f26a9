"use strict";

// Nearly every string here is a guest's. It reaches the page only through `element`, as text.

const POLL_MS = 1000;
const MAX_MARKS_PER_ATTEMPT = 500;
const token = new URLSearchParams(location.search).get("token");
const byId = (id) => document.getElementById(id);

// `run` is null while the page follows the newest one.
const chosen = { run: null, session: null };
let timeline = { run: null, after: 0, bySession: new Map() };
let transcript = { run: null, session: null, after: 0 };

/** Writes out the characters that could hide or reorder others. */
function visible(text) {
  const hiding = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
  return String(text).replace(hiding, (found) => `\\u{${found.charCodeAt(0).toString(16)}}`);
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter((child) => child != null).map((child) => (child instanceof Node ? child : visible(child))));
  return made;
}

function button(label, onclick) {
  return Object.assign(element("button", "", label), { onclick });
}

function span(milliseconds) {
  if (milliseconds == null) return "";
  if (milliseconds < 1000) return `${Math.round(milliseconds)} ms`;
  const seconds = Math.round(milliseconds / 1000);
  return seconds < 120 ? `${(milliseconds / 1000).toFixed(1)} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

async function fetchJson(path, query, body) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(`/api/${path}?${new URLSearchParams(given)}`, { method: body ? "POST" : "GET", headers, body });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Redraws only on a change, so that a selection or the keyboard's focus stays. */
const drawn = new Map();
function redraw(id, facts, draw) {
  const signature = JSON.stringify(facts);
  if (drawn.get(id) === signature) return;
  drawn.set(id, signature);
  const focused = [...byId(id).children].indexOf(document.activeElement);
  byId(id).replaceChildren(...draw());
  byId(id).children[focused]?.focus();
}

function heldCard(held) {
  const editor = Object.assign(element("textarea", ""), { value: held.arguments, hidden: true, ariaLabel: "Arguments" });
  const reason = Object.assign(element("input", ""), { placeholder: "Reason for rejecting", ariaLabel: "Reason for rejecting" });
  const problem = element("div", "broken");
  // The edit goes as it was typed, since parsing it here would round long numbers.
  const decide = (decision) =>
    fetchJson("decide", {}, `{"server":${held.server},"id":${held.id},"decision":${decision}}`).then(refresh, (error) => {
      problem.textContent = error.message;
    });
  const always = button(`Always approve ${held.tool}`, () => decide('"approveTool"'));
  const edit = button("Edit", () => {
    editor.hidden = false;
    edit.hidden = always.hidden = true;
    editor.focus();
  });
  const choices = element(
    "div",
    "choices",
    button("Approve", () => decide(editor.hidden ? '"approve"' : `{"edit":${editor.value}}`)),
    always,
    edit,
    reason,
    button("Reject", () => decide(JSON.stringify({ reject: reason.value }))),
  );
  const title = element("div", "", element("strong", "", held.tool), ` in ${held.session}. `, element("span", "faint", held.reason));
  return element("div", "held", title, element("pre", "", held.description), editor, problem, choices);
}

/** Cards that are still waiting stay as they are, with whatever has been typed into them. */
const cards = new Map();
function showPending(pending) {
  const waiting = new Map(pending.map((held) => [`${held.server}:${held.id}`, held]));
  for (const [key, card] of cards) {
    if (!waiting.has(key) && cards.delete(key)) card.remove();
  }
  for (const [key, held] of waiting) {
    if (!cards.has(key)) cards.set(key, byId("pending").appendChild(heldCard(held)));
  }
  byId("approvals").hidden = pending.length === 0;
  document.title = pending.length ? `(${pending.length}) tinkerbox` : "tinkerbox";
}

function standingRow(standing) {
  const race = standing.race && `won a race by ${standing.race.winner}`;
  const numbers = [standing.sessions, standing.attempts, standing.tokens.toLocaleString("en")];
  const times = [standing.firstBloodMs, standing.durationMs, standing.approvalWaitMs].map(span);
  return element(
    "tr",
    "",
    element("td", "", standing.name),
    element("td", "word", standing.domain),
    element("td", standing.state, standing.state, " ", element("span", "faint", standing.reason ?? race)),
    ...[...numbers, ...times].map((value) => element("td", "number", value)),
  );
}

function attemptRow({ standing, attempt }, start, end) {
  const mark = (kind, at, milliseconds, title) => {
    const made = Object.assign(element("span", `mark ${kind}`), { title: visible(title) });
    made.style.left = `${(100 * (at - start)) / (end - start)}%`;
    made.style.width = `${(100 * milliseconds) / (end - start)}%`;
    return made;
  };
  const marksOf = (event) => {
    if (event.kind === "verdict") return mark(event.status === "correct" ? "correct" : "verdict", event.at, 0, event.text);
    if (event.kind !== "call" && event.kind !== "model") return [];
    const waiting = event.waitingMs >= 1 ? [mark("waiting", event.at, event.waitingMs, span(event.waitingMs))] : [];
    return [...waiting, mark(event.kind, event.at + event.waitingMs, event.workingMs, `${event.tool ?? "model"}, ${span(event.workingMs)}`)];
  };
  const events = (timeline.bySession.get(attempt.session) ?? []).filter(
    (event) => event.at >= attempt.startedAt && event.at <= (attempt.endedAt ?? end),
  );
  const extent = mark("extent", attempt.startedAt, (attempt.endedAt ?? end) - attempt.startedAt, "");
  const track = element("span", "track", extent, ...events.slice(-MAX_MARKS_PER_ATTEMPT).flatMap(marksOf));
  const label = [standing.name, attempt.hypothesis].filter(Boolean).join(": ");
  const row = element("button", "attempt", element("span", "", label, " ", element("span", "faint", attempt.solver)), element("span", attempt.outcome, attempt.outcome), track);
  row.setAttribute("aria-pressed", attempt.session === chosen.session);
  row.onclick = () => {
    chosen.session = attempt.session;
    refresh();
  };
  return row;
}

/** Passes each event after `feed.after` to `take`. */
async function follow(feed, take) {
  for (;;) {
    const events = await fetchJson("events", { run: feed.run, session: feed.session, after: feed.after });
    if (events.length === 0) return;
    events.forEach(take);
    feed.after = events.at(-1).id;
  }
}

async function showTimeline({ run, challenges }) {
  if (timeline.run !== run.name) timeline = { run: run.name, after: 0, bySession: new Map() };
  await follow(timeline, (event) => {
    if (!timeline.bySession.has(event.session)) timeline.bySession.set(event.session, []);
    timeline.bySession.get(event.session).push(event);
  });
  const rows = challenges.flatMap((standing) => standing.history.map((attempt) => ({ standing, attempt })));
  const start = rows.reduce((first, { attempt }) => Math.min(first, attempt.startedAt), Infinity);
  const endOf = (attempt) => attempt.endedAt ?? (run.live ? Date.now() : attempt.startedAt);
  const end = rows.reduce((last, { attempt }) => Math.max(last, endOf(attempt)), start + 1);
  byId("span").textContent = rows.length ? `${span(end - start)} across` : "";
  redraw("timeline", [rows, end, timeline.after, chosen], () => rows.map((row) => attemptRow(row, start, end)));
}

/** Shows code as code, rather than as a JSON string. */
function readable(argumentsJson) {
  try {
    const entries = Object.entries(JSON.parse(argumentsJson));
    return entries.length === 1 && typeof entries[0][1] === "string" ? entries[0][1] : argumentsJson;
  } catch {
    return argumentsJson;
  }
}

function eventBlock(event, start) {
  const facts = [
    `at ${span(event.at - start)}`,
    event.status,
    event.waitingMs >= 1 && `waited ${span(event.waitingMs)}`,
    event.workingMs > 0 && `took ${span(event.workingMs)}`,
    event.tokens > 0 && `${event.tokens} tokens`,
  ];
  const name = event.kind === "call" ? event.tool : event.kind;
  return element(
    "div",
    "event",
    element("strong", "", name),
    element("span", "faint", `  ${facts.filter(Boolean).join(" · ")}`),
    event.arguments ? element("pre", "arguments", readable(event.arguments)) : null,
    event.text ? element("pre", "", event.text) : null,
  );
}

async function showTranscript(run) {
  if (transcript.run !== run.name || transcript.session !== chosen.session) {
    transcript = { run: run.name, session: chosen.session, after: 0 };
    byId("transcript-title").replaceChildren(visible(chosen.session ? `Transcript of ${chosen.session}` : "Transcript"));
    byId("transcript").replaceChildren(chosen.session ? "" : element("p", "faint", "Choose an attempt in the timeline."));
  }
  if (chosen.session) await follow(transcript, (event) => byId("transcript").append(eventBlock(event, run.startedAt)));
}

async function show() {
  const { runs, scorecard, pending } = await fetchJson("state", { run: chosen.run });
  showPending(pending);
  byId("empty").hidden = scorecard != null;
  byId("run").hidden = scorecard == null;
  if (scorecard == null) return;
  const { run, challenges } = scorecard;
  redraw("runs", [runs, run.name], () => runs.map(({ name, live }) => new Option(visible(live ? `${name} (live)` : name), name, false, name === run.name)));
  byId("method").replaceChildren(visible(run.scripted ? "scripted playbooks, no model" : (run.model ?? "an MCP agent")));
  byId("total").textContent = `${challenges.filter(({ state }) => state === "solved").length} of ${challenges.length} solved`;
  redraw("standings", challenges, () => challenges.map(standingRow));
  await showTimeline(scorecard);
  await showTranscript(run);
}

// One refresh at a time, so that no event is added twice.
let refreshing = Promise.resolve();
function refresh() {
  const report = (problem) => Object.assign(byId("problem"), { hidden: !problem, textContent: problem });
  refreshing = refreshing.then(show).then(
    () => report(""),
    (error) => report(`tinkerbox view does not answer: ${error.message}`),
  );
  return refreshing;
}

byId("runs").onchange = (event) => {
  Object.assign(chosen, { run: event.target.value, session: null });
  refresh();
};

(async () => {
  for (;;) {
    await refresh();
    await new Promise((resume) => setTimeout(resume, POLL_MS));
  }
})();
