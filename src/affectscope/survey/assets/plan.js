// One participant's screens, in order. They follow from the design, the slot and the seed alone,
// so a reload finds the same ones.

const POINTS = ["1", "2", "3", "4", "5", "6", "7", "8", "9"];
const NOT_APPLICABLE = "N/A";

function planSteps(design, { slot, seed }, random) {
  const pairs = design.task === "similarity" ? shareOfPairs(design, slot, random) : [];
  random.setSeed(seed);
  const planners = {
    scales: () => blockSteps(design, random),
    pictures: () => blockSteps(design, random),
    recall: () => recallSteps(design, slot, random),
    similarity: () => pairSteps(design, pairs, random),
  };
  return [{ kind: "instructions" }, ...withChecks(planners[design.task](), design, random)];
}

function blockSteps(design, random) {
  return random.shuffle(design.attributes).flatMap((attribute) => [
    { kind: "block", attribute },
    ...random.shuffle(design.concepts).map((concept) => ({
      kind: "rating",
      concept,
      attribute,
      labels: attribute.labels ?? design.labels,
    })),
  ]);
}

function recallSteps(design, slot, random) {
  const concept = design.concepts[(slot - 1) % design.concepts.length];
  const items = random.shuffle(design.attributes);
  return [
    { kind: "situation", concept },
    { kind: "event", concept },
    ...items.map((attribute) => ({ kind: "item", concept, attribute, labels: design.labels })),
  ];
}

function pairSteps(design, pairs, random) {
  const board = random.shuffle(design.concepts);
  return random
    .shuffle(pairs)
    .map((pair) => ({ kind: "pair", pair: random.shuffle(pair), board, labels: design.labels }));
}

// Each run of `shares` slots rates every pair once. The next run is cut differently, so that no
// group of pairs is always rated by the same people.
function shareOfPairs({ concepts, shares }, slot, random) {
  random.setSeed(`run ${Math.floor((slot - 1) / shares)}`);
  const pairs = roundRobin(random.shuffle(concepts));
  const edge = (share) => Math.floor((share * pairs.length) / shares);
  const share = (slot - 1) % shares;
  return pairs.slice(edge(share), edge(share + 1));
}

// All pairs in a tournament's order, so that any stretch holds each item about equally often.
function roundRobin(items) {
  const seats = items.length % 2 ? [null, ...items] : [...items];
  const pairs = [];
  for (let round = 1; round < seats.length; round++) {
    for (let seat = 0; seat < seats.length / 2; seat++) {
      if (seats[seat] !== null) pairs.push([seats[seat], seats[seats.length - 1 - seat]]);
    }
    seats.splice(1, 0, seats.pop());
  }
  return pairs;
}

// One check in each equal part of the questions. Their answers differ, so that always giving the
// same answer cannot pass two.
function withChecks(steps, { task, attentionChecks }, random) {
  const questions = steps.filter((step) => step.labels);
  const answers = [...(task === "recall" ? [NOT_APPLICABLE] : []), ...random.shuffle(POINTS)];
  const planned = [...steps];
  for (let part = 0; part < attentionChecks; part++) {
    const position = ((part + Math.random()) * questions.length) / attentionChecks;
    const before = questions[Math.floor(position)];
    const check = { ...before, kind: "check", expected: answers[part] };
    planned.splice(planned.indexOf(before) + 1, 0, check);
  }
  return planned;
}
