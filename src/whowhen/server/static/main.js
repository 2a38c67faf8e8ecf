// The upload page. The address's fragment names the result that is open, so Back and reload just work.

import { byId } from "./dom.js";
import { addJob, randomId, unfinishedJobs, wantedCount } from "./jobs.js";
import { allResults, keep, listResults, unkept } from "./results.js";
import { abilities } from "./server.js";
import { closePlayer, nearestCount, openPlayer, readAnswer } from "./stage.js";

async function showAddressed() {
  const results = await allResults();
  const id = location.hash.slice(1);
  const result = results.find((each) => each.id === id);
  closePlayer();
  [byId("home").hidden, byId("stage").hidden] = [Boolean(result), !result];
  document.title = result ? `${result.name} – whowhen` : "whowhen";
  byId("notice").textContent = id && !result ? "That result is not in this browser." : "";
  if (result) await openPlayer(result);
}

async function finish(name, sound, answerBlob) {
  const [answer, wanted] = [await readAnswer(answerBlob), wantedCount()];
  const count = nearestCount(answer, wanted);
  const facts = {
    count,
    wanted,
    duration: answer.counts[count].result.duration,
    hasWords: Boolean(answer.words),
  };
  const result = { id: randomId(), name, added: Date.now(), ...facts, sound, answer: answerBlob };
  await keep(result);
  return result;
}

function addFiles(files) {
  // One file opens by itself, unless the person has gone on to something else. Several stay in the list.
  const alone = files.length === 1 && !unfinishedJobs();
  for (const file of files) {
    addJob(file, async (...answer) => {
      const { id } = await finish(...answer);
      if (alone && unfinishedJobs() === 1 && byId("stage").hidden) location.hash = id;
    });
  }
}

byId("file").onchange = ({ target }) => {
  addFiles([...target.files]);
  // So that choosing the same file again is a change too.
  target.value = "";
};
byId("count").oninput = ({ target }) => {
  byId("notice").textContent = target.validity.valid
    ? ""
    : "Speakers must be a whole number from 1 to 1,000.";
};
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop" && byId("stage").hidden) addFiles([...event.dataTransfer.files]);
  });
}
addEventListener("beforeunload", (event) => (unfinishedJobs() || unkept.size) && event.preventDefault());
addEventListener("hashchange", showAddressed);
listResults();
showAddressed();
abilities().then(({ words }) => {
  for (const choice of document.querySelectorAll(".with-words")) choice.hidden = !words;
});
