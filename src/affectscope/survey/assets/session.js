// Who is taking part, and their answers so far.
//
// A browser keeps one attempt at each task of a study. Only its owner is shown it, only one tab
// writes to it, and it goes when it is saved or someone else begins.

class Session {
  constructor(design, jatos, onDisplaced) {
    Object.assign(this, { design, jatos, onDisplaced, tab: randomId() });
    const link = jatos?.urlQueryParameters ?? Object.fromEntries(new URLSearchParams(location.search));
    // An unfilled placeholder in a link must not make one person of everybody.
    this.linkId = /^[\p{L}\p{N}][\p{L}\p{N}_.@-]*$/u.exec(link.PROLIFIC_PID ?? "")?.[0];
    this.linkSlot = Number(/^\d{1,9}$/.exec(link.slot ?? "")?.[0] ?? 0);
    // On JATOS each run has an address of its own.
    const study = jatos ? `${jatos.studyId}/${jatos.batchId}` : new URL(".", location).pathname;
    this.personKey = `affectscope:${study}`;
    this.key = `${this.personKey}:${design.task}`;
    this.participant = this.personInThisTab();
    this.found = this.read();
    this.holder = this.found?.tab;
    addEventListener("storage", () => this.isLive() || onDisplaced());
  }

  // Whoever opens a link takes the tab over. Reload, Back and Forward do not change hands.
  personInThisTab() {
    const [navigation] = performance.getEntriesByType("navigation");
    const returned = ["reload", "back_forward"].includes(navigation?.type);
    const seat = returned && this.readSeat();
    if (seat && (seat.person || this.linkId)) return seat.person;
    return this.seat(this.linkId || randomId());
  }

  // After Back, Firefox may give a page the sessionStorage that it had when it was left. So each
  // change of hands is also marked in localStorage, and a seat from before it names nobody.
  readSeat() {
    const seat = unlessBlocked(() => JSON.parse(sessionStorage.getItem(this.personKey)));
    return !seat || seat.turn === this.latestTurn(seat.turnKey) ? seat : { turnKey: seat.turnKey };
  }

  latestTurn(turnKey) {
    return unlessBlocked(() => localStorage.getItem(turnKey));
  }

  seat(person) {
    const before = this.readSeat();
    const turnKey = before?.turnKey ?? `${this.personKey}:turn:${randomId()}`;
    if (before && before.person !== person) unlessBlocked(() => localStorage.setItem(turnKey, randomId()));
    const seat = { person, turnKey, turn: this.latestTurn(turnKey) };
    unlessBlocked(() => sessionStorage.setItem(this.personKey, JSON.stringify(seat)));
    return person;
  }

  // What the page found when it was loaded.
  arrival() {
    if (this.linkId && this.linkId !== this.participant) return "othersLink";
    if (this.found?.participant !== this.participant) return "new";
    if (!this.found.answers) return "finished";
    return this.found.fingerprint === this.design.fingerprint ? "unfinished" : "changed";
  }

  async begin() {
    const { design, jatos, participant } = this;
    const [draw] = crypto.getRandomValues(new Uint32Array(1));
    const slot = this.linkSlot || (jatos && (await countedSlot(jatos, design.task))) || 1 + draw;
    const { fingerprint } = design;
    this.state = { participant, fingerprint, seed: randomId(), slot, answers: [], draft: "" };
    this.write(this.state);
  }

  resume() {
    this.state = this.found;
    this.write(this.state);
  }

  keepDraft(draft) {
    this.state.draft = draft;
    this.write(this.state);
  }

  record(answer) {
    this.state.answers.push({ ...answer, time: new Date().toISOString() });
    this.keepDraft("");
  }

  // An id is remembered, so that its owner is not asked again. Without one, a reload is a new person.
  forgetAnswers() {
    this.write({ participant: this.linkId });
    if (!this.linkId) this.seat(randomId());
  }

  // No other tab has written since this one last did, or since it was loaded.
  isLive() {
    const kept = this.read();
    return !kept || kept.tab === this.holder;
  }

  read() {
    return unlessBlocked(() => JSON.parse(localStorage.getItem(this.key)));
  }

  write(kept) {
    if (!this.isLive()) return this.onDisplaced();
    unlessBlocked(() => localStorage.setItem(this.key, JSON.stringify({ ...kept, tab: this.tab })));
    this.holder = this.read()?.tab;
  }
}

function randomId() {
  const [first, second] = crypto.getRandomValues(new Uint32Array(2));
  return `p${first.toString(36)}${second.toString(36)}`;
}

// A browser that blocks storage can still do the task, though not across a reload.
function unlessBlocked(useStorage) {
  try {
    return useStorage();
  } catch {
    return null;
  }
}
