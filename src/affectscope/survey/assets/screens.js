// The screens of a task. Each is a form that calls `finish` with the answer.

const MAX_CHARACTERS = 20000;
const DOUBLE_TAP_MILLISECONDS = 500;

class Screens {
  constructor(design, session, steps, images) {
    Object.assign(this, { design, session, steps, images, words: design.wording });
  }

  instructions(step, finish) {
    const { task, title } = this.design;
    return this.form([heading(title), paragraph(this.words[`${task}_instructions`])], finish);
  }

  block({ attribute }, finish) {
    const content = attribute.pictures
      ? [paragraph(this.words.new_picture, "lead"), this.pictures(attribute)]
      : [paragraph(this.words.new_question, "lead"), heading(attribute.question)];
    return this.form(content, finish);
  }

  rating({ concept, attribute, labels }, finish) {
    const content = [this.pictures(attribute), conceptCard(concept), question(attribute.question)];
    return this.scaleForm(content, labels, finish);
  }

  situation({ concept }, finish) {
    const words = this.design.situationWords;
    const asked = fill(this.words.situation_question, { words });
    return this.writingForm(concept, asked, 9, (count) => count >= words, finish);
  }

  event({ concept }, finish) {
    const words = this.design.eventWords;
    const asked = fill(this.words.event_question, { words });
    return this.writingForm(concept, asked, 4, (count) => count > 0 && count <= words, finish);
  }

  item({ attribute, labels }, finish) {
    return this.scaleForm([this.recalledEvent(), question(attribute.question)], labels, finish);
  }

  pair({ pair, board, labels }, finish) {
    const cards = element("div", { className: "pair" }, ...pair.map(conceptCard));
    const content = [conceptBoard(board, pair), cards, question(this.words.similarity_question)];
    return this.scaleForm(content, labels, finish);
  }

  // A check keeps the surroundings of the questions beside it.
  check({ expected, attribute, board, labels }, finish) {
    const answer = expected === NOT_APPLICABLE ? this.words.not_applicable : expected;
    const content = [
      board ? conceptBoard(board, []) : this.pictures(attribute),
      this.design.task === "recall" && this.recalledEvent(),
      question(fill(this.words.attention_check, { answer })),
    ];
    return this.scaleForm(content, labels, finish);
  }

  pictures({ name, pictures }) {
    return pictures && element("div", { className: "pictures" }, ...this.images.get(name));
  }

  recalledEvent() {
    const position = this.steps.findIndex((step) => step.kind === "event");
    const text = this.session.state.answers[position].answer;
    const title = element("small", {}, this.words.your_event);
    return element("blockquote", {}, title, paragraph(text, ""));
  }

  scaleForm(content, labels, finish) {
    const notApplicable = this.design.task === "recall" && this.words.not_applicable;
    const form = this.form([...content, ninePoints(labels, notApplicable)], finish, Boolean);
    const keys = [this.words.keys, notApplicable && this.words.not_applicable_key];
    form.append(paragraph(keys.filter(Boolean).join(" "), "keys"));
    return form;
  }

  writingForm(concept, asked, rows, fits, finish) {
    const box = element("textarea", { name: "answer", rows, maxLength: MAX_CHARACTERS, dir: "auto" });
    box.setAttribute("aria-labelledby", "question");
    const counter = paragraph("", "count");
    const accepts = (text) => {
      const count = countWords(text);
      counter.textContent = fill(this.words.word_count, { count });
      counter.classList.toggle("fits", fits(count));
      return fits(count);
    };
    return this.form([conceptCard(concept), question(asked), box, counter], finish, accepts);
  }

  form(content, finish, accepts = () => true) {
    const next = element("button", { type: "submit" }, this.words.next);
    const form = element("form", { autocomplete: "off" }, ...content, buttons(next));
    const field = form.elements.answer ?? {};
    field.value = this.session.state.draft;
    next.disabled = !accepts(field.value);
    form.oninput = () => {
      this.session.keepDraft(field.value);
      next.disabled = !accepts(field.value);
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      finish(field.value);
    };
    return form;
  }
}

// The second tap of a double tap would land on the next screen. Keys give a `detail` of 0.
function ignoreSecondTap({ target, detail }) {
  if (!detail || !target.closest("button")) return;
  document.body.classList.add("settling");
  setTimeout(() => document.body.classList.remove("settling"), DOUBLE_TAP_MILLISECONDS);
}

// Digits choose a point and Enter goes on. A held key does not race through the screens.
function answerByKeyboard(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("textarea")) return;
  const next = document.querySelector("button[type=submit]");
  if (event.key === "Enter" && next) {
    event.preventDefault();
    if (!event.repeat) next.click();
  }
  // Some keyboards type other characters on the digit row.
  const digit = /^\d$/.exec(event.key)?.[0] ?? /^Digit(\d)$/.exec(event.code)?.[1];
  const point = document.querySelector(`input[data-key="${digit}"]`);
  point?.focus();
  point?.click();
}
