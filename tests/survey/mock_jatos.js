// Stands in for jatos.js 3, in the calls that the tasks make. survey_jatos.py is its server.
var jatos = {};

{
  const RETRIES = 5;
  const BATCH_TIMEOUT = 10000;
  let ready = false;
  let ending = false;
  let batch = {};
  let batchIsBusy = false;
  let queue = Promise.resolve();

  // Like jQuery's promises, these may be rejected with nobody listening.
  const quiet = (promise) => (promise.catch(() => {}), promise);
  const refuse = (reason) => quiet(Promise.reject(reason));

  // Requests go one at a time and are retried. One that fails does not hold back the rest.
  const send = (path, method, body) => {
    if (!ready) return refuse("Not initialised.");
    const sent = queue.then(async () => {
      for (let retry = 0; retry <= RETRIES; retry++) {
        if ((await fetch(path, { method, body }).catch(() => ({}))).ok) return;
      }
      throw `${method} to ${path} failed.`;
    });
    queue = sent.catch(() => {});
    return sent;
  };

  // A run ends once: on JATOS's own end page, or by a request in the background.
  const finish = (path, showEndPage) => {
    if (ending) return refuse("A run ends only once.");
    ending = true;
    if (!showEndPage) return send(path, "GET");
    queue.then(() => location.assign(path));
  };

  // The ids and the link's parameters come from the server. The page's address has neither.
  const loaded = fetch("initData")
    .then((response) => response.json())
    .then((data) => {
      ({ batch } = data);
      Object.assign(jatos, data.fields);
      ready = true;
    });

  jatos.onLoad = (callback) => void loaded.then(callback);
  jatos.submitResultData = (text) => send("resultData", "PUT", text);
  jatos.endStudy = () => void finish("../end", true);
  jatos.abortStudy = (message, showEndPage = true) => finish("../abort", showEndPage);
  jatos.endStudyAndRedirect = (address) =>
    void finish("../end", false).then(() => location.assign(address), () => {});

  // `get` reads this page's copy. A write from an outdated copy is refused, and so is a second
  // write while one is under way.
  jatos.batchSession = {
    get: (name) => batch[name],
    set(name, value) {
      if (batchIsBusy) return refuse("One write at a time.");
      batchIsBusy = true;
      const body = JSON.stringify({ seen: batch, change: { [name]: value } });
      const signal = AbortSignal.timeout(BATCH_TIMEOUT);
      const write = async () => {
        const response = await fetch("../batch", { method: "POST", body, signal });
        batch = await response.json();
        if (!response.ok) throw "The batch session has changed.";
      };
      return quiet(write().finally(() => (batchIsBusy = false)));
    },
  };
}
