// A task from consent to saving, as a jsPsych timeline.

// Shows what `build(finish)` returns until `finish` is called with the answer.
class ScreenPlugin {
  static info = {
    name: "affectscope-screen",
    version: "1.0.0",
    parameters: { build: { type: jsPsychModule.ParameterType.FUNCTION } },
    data: {
      answer: { type: jsPsychModule.ParameterType.STRING },
      milliseconds: { type: jsPsychModule.ParameterType.INT },
    },
  };

  constructor(jsPsych) {
    this.jsPsych = jsPsych;
  }

  trial(display, { build }) {
    const shown = performance.now();
    const finish = (answer) =>
      this.jsPsych.finishTrial({ answer, milliseconds: Math.round(performance.now() - shown) });
    const screen = build(finish);
    screen.tabIndex = -1;
    display.replaceChildren(screen);
    (screen.querySelector("textarea") ?? screen).focus({ preventScroll: true });
    window.scrollTo(0, 0);
  }
}

class Survey {
  constructor(design, jatos) {
    Object.assign(this, { design, jatos, words: design.wording });
    this.session = new Session(design, jatos, () =>
      this.jsPsych.getDisplayElement()?.replaceChildren(this.displaced()),
    );
    this.save = jatos && saver(jatos, () => this.csv());
    this.jsPsych = initJsPsych({
      display_element: document.querySelector("main"),
      show_progress_bar: true,
      auto_update_progress_bar: false,
      message_progress_bar: "",
      override_safe_mode: true,
      on_trial_start: () => this.showProgress(),
    });
  }

  // jsPsych reads its timeline as it goes, so each part adds the next.
  run() {
    this.timeline = [];
    const fetchPictures = async () => (this.pictures = await loadPictures(this.design));
    this.wait(fetchPictures, () => (this.pictures ? this.welcome() : this.reportMissingPictures()));
    return this.jsPsych.run(this.timeline);
  }

  add(build, on_finish = () => {}) {
    const ifLive = (finish) => (this.session.isLive() ? build(finish) : this.displaced());
    this.timeline.push({ type: ScreenPlugin, build: ifLive, on_finish });
  }

  wait(work, next) {
    const build = (finish) => {
      work().then(() => finish());
      return element("p", { className: "lead", role: "status" }, this.words.loading);
    };
    this.add(build, next);
  }

  displaced() {
    return notice(this.words.other_tab, button(this.words.resume, () => location.reload()));
  }

  reportMissingPictures() {
    const { pictures_failed, retry } = this.words;
    this.add(() => notice(pictures_failed, button(retry, () => location.reload())));
  }

  welcome() {
    const { session, words } = this;
    const arrivals = {
      new: () => this.askConsent(),
      unfinished: () => {
        session.resume();
        this.askQuestions();
      },
      finished: () => this.offerRestart(words.finished_before, this.completionLink()),
      changed: () => this.offerRestart(words.task_changed),
      othersLink: () => this.add(() => notice(words.others_link)),
    };
    arrivals[session.arrival()]();
  }

  offerRestart(reason, otherChoice) {
    const build = (finish) => {
      const restart = button(this.words.restart, () => finish(), "plain");
      return element("div", {}, heading(this.words.resume_title), notice(reason, otherChoice, restart));
    };
    this.add(build, () => this.askConsent());
  }

  askConsent() {
    const { consent_title, consent_missing, agree, decline, declined } = this.words;
    const build = (finish) => {
      const choices = buttons(
        button(agree, () => finish("agree")),
        button(decline, () => finish("decline"), "plain"),
      );
      const text = paragraph(this.design.consent ?? consent_missing);
      const warning =
        this.session.found?.answers &&
        paragraph(`${this.words.resume_text} ${this.words.restart_warning}`, "prose warning");
      return element("section", {}, heading(consent_title), text, warning, choices);
    };
    this.add(build, ({ answer }) => {
      if (answer === "agree") return this.wait(() => this.session.begin(), () => this.askQuestions());
      // Without `false`, JATOS would leave for its own end page, which is in English.
      this.jatos?.abortStudy("Consent was declined.", false);
      this.add(() => notice(declined));
    });
  }

  askQuestions() {
    const { design, session } = this;
    this.steps = planSteps(design, session.state, this.jsPsych.randomization);
    const screens = new Screens(design, session, this.steps, this.pictures);
    for (const step of this.steps.slice(session.state.answers.length)) {
      this.add(
        (finish) => screens[step.kind](step, finish),
        ({ answer, milliseconds }) => {
          session.record({ answer, milliseconds });
          // The ending saves the last answer, and says how that went.
          if (session.isLive() && step !== this.steps.at(-1)) this.save?.();
        },
      );
    }
    this.add(() => this.ending());
  }

  showProgress() {
    const share = this.steps ? this.session.state.answers.length / this.steps.length : 0;
    this.jsPsych.progressBar.progress = share;
    Object.assign(document.getElementById("jspsych-progressbar-outer"), {
      role: "progressbar",
      ariaLabel: this.words.progress,
      ariaValueNow: Math.round(100 * share),
    });
  }

  csv() {
    return resultCsv(this.design, this.steps, this.session.state);
  }

  completionLink() {
    const href = this.design.completionUrl;
    return href && element("a", { href, className: "button" }, this.words.complete);
  }

  ending() {
    const { design, words, session } = this;
    const download = () => downloadResult(this.csv(), `${design.task}-${session.state.seed}.csv`);
    const downloadButton = button(words.download, download, "plain");
    const status = element("div", { role: "status" });
    const tell = (text, ...choices) => status.replaceChildren(notice(text, ...choices));
    if (this.jatos) {
      this.sendToJatos(tell, downloadButton);
    } else {
      download();
      session.forgetAnswers();
      tell(words.send_file, downloadButton, this.completionLink());
    }
    return element("section", {}, heading(words.end_title), status);
  }

  async sendToJatos(tell, downloadButton) {
    tell(this.words.saving, downloadButton);
    if (!(await this.save())) {
      const retry = button(this.words.retry, () => this.sendToJatos(tell, downloadButton));
      return tell(this.words.save_failed, retry, downloadButton);
    }
    this.session.forgetAnswers();
    tell(this.words.saved, this.completionLink());
    if (this.design.completionUrl) this.jatos.endStudyAndRedirect(this.design.completionUrl);
    else this.jatos.endStudy();
  }
}

{
  const design = JSON.parse(document.getElementById("design").textContent);
  const locale = new Intl.Locale(document.documentElement.lang).maximize();
  document.dir = ["Arab", "Hebr", "Thaa"].includes(locale.script) ? "rtl" : "ltr";
  document.addEventListener("keydown", answerByKeyboard);
  document.addEventListener("click", ignoreSecondTap);
  // Back can bring a page out of the browser's memory as it was left, perhaps by someone else.
  addEventListener("pagehide", () => document.body.replaceChildren());
  addEventListener("pageshow", (event) => event.persisted && location.reload());
  if (window.jatos) jatos.onLoad(() => new Survey(design, jatos).run());
  else new Survey(design, null).run();
}
