// The menu of formats, and saving a file.

import { correctedJson, correctedRttm, transcriptText } from "./corrected.js";
import { byId, element } from "./dom.js";
import { openMenu } from "./menu.js";
import { toast } from "./toast.js";

export class Downloads {
  #labels;
  #onSaved;
  #own;

  /** A format is `{label, suffix, write, hint?, needsWords?}`. `write` gets the JSON, and gives the content. */
  constructor(labels, onSaved) {
    [this.#labels, this.#onSaved] = [labels, onSaved];
    this.formats = this.#own = [
      { label: "JSON", suffix: ".json", hint: "every edit, for whowhen", write: (json) => json },
      {
        label: "Text",
        suffix: ".txt",
        hint: "the transcript",
        needsWords: true,
        write: () => transcriptText(labels.words),
      },
      { label: "RTTM", suffix: ".rttm", hint: "only the turns", write: () => correctedRttm(labels) },
    ];
  }

  json() {
    this.#labels.settle();
    return correctedJson(this.#labels);
  }

  choose() {
    const possible = this.formats.filter((format) => this.#labels.hasWords || !format.needsWords);
    const choices = possible.map((format) => {
      return { name: format.label, hint: format.hint ?? format.suffix, act: () => this.#save(format) };
    });
    openMenu(byId("download"), "Download, with your edits", choices);
  }

  saveAs(suffix) {
    return this.#save([...this.formats, ...this.#own].find((format) => format.suffix === suffix));
  }

  async #save({ suffix, write }) {
    const [json, { edits, result }] = [this.json(), this.#labels];
    try {
      const content = await write(json);
      if (content !== undefined) {
        const file = new Blob([content], { type: "application/octet-stream" });
        element("a", { href: URL.createObjectURL(file), download: result.name + suffix }).click();
      }
    } catch (error) {
      return toast(`Nothing was downloaded: ${error.message}`);
    }
    if (suffix !== ".rttm" || !edits.some((edit) => edit.words)) this.#onSaved(edits);
  }
}
