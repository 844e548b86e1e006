// What the tasks ask of JATOS: a slot, and somewhere to keep the answers.

const SLOT_MILLISECONDS = 4000;

const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

// The next slot, or nothing if the counter does not give one in time.
async function countedSlot(jatos, task) {
  const counter = `slots-${task}`;
  let late = false;
  const count = async () => {
    for (let attempt = 1; !late; attempt++) {
      const slot = (jatos.batchSession.get(counter) ?? 0) + 1;
      try {
        await jatos.batchSession.set(counter, slot);
        return slot;
      } catch {
        // JATOS refuses a write if someone else's came first.
        await pause(Math.random() * 100 * attempt);
      }
    }
  };
  const slot = await Promise.race([count(), pause(SLOT_MILLISECONDS)]);
  late = true;
  return slot;
}

// Returns a function that saves what `currentCsv()` gives, and resolves to whether it arrived.
// JATOS queues requests and retries each, so on a bad line one save per answer would keep the last
// one waiting. Saves that come during a request therefore share the next.
function saver(jatos, currentCsv) {
  let sending = Promise.resolve();
  let waiting = null;
  const send = async () => {
    waiting = null;
    try {
      await jatos.submitResultData(currentCsv());
      return true;
    } catch {
      return false;
    }
  };
  return () => (sending = waiting ??= sending.then(send));
}
