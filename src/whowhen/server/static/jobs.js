// Dropped files, which go to the server one at a time. Each has a row with its progress, or why it failed.

import { byId, fromTemplate } from "./dom.js";
import { abilities, call } from "./server.js";

const POLL_MILLISECONDS = 400;
const STEPS = {
  sending: "Sending",
  waiting: "Waiting for the server",
  speakers: "Finding the speakers",
  recogniser: "Loading the speech recogniser",
  words: "Writing down the words",
  sound: "Preparing the sound",
  counts: "Trying other numbers of speakers",
};
let lastInLine = Promise.resolve();

export const unfinishedJobs = () => byId("jobs").querySelectorAll(".unfinished").length;

/** The number of speakers that is typed at this moment, if it is a possible one. */
export const wantedCount = () => (byId("count").validity.valid && byId("count").valueAsNumber) || null;

/** `onAnswer` gets the file's name, the encoded sound and the server's JSON, both as blobs. */
export function addJob(file, onAnswer) {
  const [row, cancelling] = [fromTemplate("job"), new AbortController()];
  const [state, bar, again, cancel] = [".state", "progress", ".again", ".cancel"].map((s) =>
    row.querySelector(s),
  );

  function show(text, share) {
    state.textContent = share > 0 ? `${text}: ${Math.floor(100 * share)}%` : text;
    bar.hidden = share === undefined;
    if (share > 0) bar.value = share;
    else bar.removeAttribute("value");
  }

  function fail(error) {
    const cause = error.message.replace(`${file.name}: `, "This file ");
    show(cause[0].toUpperCase() + cause.slice(1));
    row.classList.remove("unfinished");
    state.classList.add("failed");
    [again.hidden, cancel.textContent] = [false, "Dismiss"];
  }

  async function run() {
    const answer = await sendWhenAdmitted(file, show, cancelling.signal);
    const soundBytes = Number(answer.getResponseHeader("Whowhen-Sound-Bytes"));
    const sound = answer.response.slice(0, soundBytes, "audio/mpeg");
    await onAnswer(file.name, sound, answer.response.slice(soundBytes));
    row.remove();
  }

  cancel.onclick = () => {
    cancelling.abort();
    row.remove();
  };
  again.onclick = () => {
    row.remove();
    addJob(file, onAnswer);
  };
  row.querySelector(".name").textContent = file.name;
  row.classList.add("unfinished");
  show("Waiting for its turn");
  byId("jobs").append(row);
  lastInLine = lastInLine.then(run).catch(fail);
}

async function sendWhenAdmitted(file, show, signal) {
  for (;;) {
    try {
      return await send(file, show, signal);
    } catch (error) {
      if (!error.retryAfter) throw error;
      show(`The server is busy. Trying again in ${error.retryAfter} s`);
      await pause(1000 * error.retryAfter, signal);
    }
  }
}

async function send(file, show, signal) {
  // A server that refuses in the middle of an upload looks to a browser like a broken connection.
  const { max_megabytes: megabytes } = await abilities();
  if (file.size > megabytes * 2 ** 20)
    throw new Error(`This file is larger than the limit of ${megabytes} MB.`);
  // Reading a folder, or a file that has moved, would look the same.
  await file
    .slice(0, 1)
    .text()
    .catch(() => Promise.reject(new Error("This is a folder, or cannot be read.")));

  const ticket = randomId();
  const body = new FormData();
  const fields = { ticket, ...countField(), words: byId("words").checked, file };
  if (byId("language").value.trim()) body.set("language", byId("language").value.trim().toLowerCase());
  for (const [name, value] of Object.entries(fields)) body.set(name, value);

  const answered = new AbortController();
  show(STEPS.sending, 0);
  followProgress(ticket, show, answered.signal);
  const onUpload = (share) => show(STEPS.sending, share);
  return call("POST", "recordings", { body, type: "blob", signal, onUpload }).finally(() => answered.abort());
}

/** Each question also carries the count, so that one which is typed during the work is in the answer. */
async function followProgress(ticket, show, signal) {
  while (!signal.aborted) {
    const query = new URLSearchParams({ ticket, ...countField() });
    // If the server has gone, the upload itself says so.
    const answer = await call("POST", `progress?${query}`).catch(() => null);
    const { step, share } = answer?.response ?? {};
    if (step && !signal.aborted) show(STEPS[step], share);
    await pause(POLL_MILLISECONDS, signal);
  }
}

const countField = () => (wantedCount() ? { speakers: wantedCount() } : {});

function pause(milliseconds, signal) {
  return new Promise((resolve) => {
    setTimeout(resolve, milliseconds);
    signal.onabort = resolve;
  });
}

/** `crypto.randomUUID` exists only in pages that came over HTTPS or from this machine. */
export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join(
    "",
  );
