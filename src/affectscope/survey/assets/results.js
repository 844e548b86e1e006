// The result file. All tasks share one header, so that JATOS can join their results.

const COLUMNS = [
  "participant", "task", "concept", "attribute", "value", "concept_a", "concept_b", "similarity",
  "excluded", "slot", "milliseconds", "situation", "event",
  "attempt", "finished_at", "unfinished_item", "unfinished_answer",
];

function resultCsv(design, steps, { participant, slot, seed, answers }) {
  const done = answers.map((answer, index) => ({ ...steps[index], ...answer }));
  const rows = (done.length === steps.length ? finishedRows : unfinishedRows)(design, done);
  const lines = rows
    .map((row) => ({ participant, slot, attempt: seed, ...row }))
    .map((row) => COLUMNS.map((column) => csvCell(row[column])));
  return [COLUMNS, ...lines].map((cells) => `${cells.join(",")}\n`).join("");
}

function finishedRows({ task, allowedFailures }, done) {
  const failures = done.filter((step) => step.kind === "check" && step.answer !== step.expected);
  const excluded = failures.length > allowedFailures ? "attention_check" : "";
  const rows = done
    .filter((step) => step.labels && step.kind !== "check")
    .map((step) => ({ task, excluded, finished_at: done.at(-1).time, ...answerCells(step) }));
  for (const kind of ["situation", "event"]) {
    rows[0][kind] = done.find((step) => step.kind === kind)?.answer;
  }
  return rows;
}

// JATOS keeps these beside the finished rows of anyone who reloads. They have a task and columns
// of their own, so that no analysis takes them for ratings.
function unfinishedRows({ task }, done) {
  return done
    .filter((step) => step.answer && step.kind !== "check")
    .map(({ kind, pair, concept, attribute, answer, milliseconds }) => ({
      task: `unfinished_${task}`,
      unfinished_item: (pair ?? [concept, attribute]).map((part) => part?.name ?? kind).join(" | "),
      unfinished_answer: answer,
      milliseconds,
    }));
}

function answerCells({ pair, concept, attribute, answer, milliseconds }) {
  return pair
    ? { concept_a: pair[0].name, concept_b: pair[1].name, similarity: answer, milliseconds }
    : { concept: concept.name, attribute: attribute.name, value: answer, milliseconds };
}

// The apostrophe keeps a spreadsheet from running text as a formula.
function csvCell(value = "") {
  const text = String(value).replace(/[\t\r\n]+/g, " ").trim();
  if (/^[\w/]*$/.test(text)) return text;
  return `"${text.replace(/^[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
}

// The byte-order mark tells Excel that the file is UTF-8.
function downloadResult(csv, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\uFEFF", csv], { type: "text/csv" }));
  link.download = name;
  link.click();
}
