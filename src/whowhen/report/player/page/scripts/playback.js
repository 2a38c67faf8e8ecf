// The clock that everything follows, and the turn that edits apply to.
//
// Emits "time" as the clock moves, "seek" after a jump, "turn" when another turn is current, "resume"
// when free playing starts, and "state".

import { Emitter, byId } from "./dom.js";
import { clamp, holds } from "./spans.js";

export class Playback extends Emitter {
  time = 0;
  /** The turn at the playhead, or in a pause the one just heard. */
  turn = null;
  #audio = byId("audio");
  #labels;
  #stopAt = Infinity;
  #frame = 0;

  constructor(labels, duration) {
    super();
    this.#labels = labels;
    this.duration = duration;
    this.turn = labels.turns[0] ?? null;
    // Each edit makes the turns anew, and another result has other turns under the same ids.
    let { turnsId } = labels;
    labels.on("change", () => {
      const same = turnsId === labels.turnsId && labels.turnById.get(this.turn?.id);
      this.turn = same || labels.turnAt(this.time);
      turnsId = labels.turnsId;
    });
    const audio = this.#audio;
    audio.addEventListener("loadedmetadata", () => (audio.currentTime = this.time));
    // Frames stop in a hidden tab, and these events go on.
    audio.addEventListener("timeupdate", () => this.#follow());
    audio.addEventListener("play", () => this.#followEachFrame());
    audio.addEventListener("pause", () => (this.#stopAt = audio.paused ? Infinity : this.#stopAt));
    // Without a sound device, Firefox reports an error and runs on.
    audio.addEventListener("error", () => audio.pause());
    for (const name of ["play", "pause", "ratechange", "canplay", "error"]) {
      audio.addEventListener(name, () => this.emit("state"));
    }
  }

  load(sound) {
    this.#audio.src = URL.createObjectURL(sound);
  }

  get playing() {
    return !this.#audio.paused && !this.failed;
  }

  get ready() {
    return this.#audio.readyState > 0;
  }

  get failed() {
    return this.#audio.error !== null;
  }

  get speed() {
    return this.#audio.playbackRate;
  }

  set speed(speed) {
    this.#audio.defaultPlaybackRate = this.#audio.playbackRate = speed;
  }

  toggle() {
    if (this.playing) return this.#audio.pause();
    if (this.time >= this.duration - 0.05) this.seek(0);
    this.#play();
    this.emit("resume");
  }

  /** Where turns overlap, `turn` says which is meant. */
  seek(time, turn = null) {
    this.#stopAt = Infinity;
    this.#audio.currentTime = this.time = clamp(time, 0, this.duration);
    this.choose(turn ?? this.#labels.turnAt(this.time));
    this.emit("time");
    this.emit("seek");
  }

  /** Plays a span and `margin` seconds around it, and stops, so that a key that is pressed still means its turn. */
  playOnly(span, turn, margin) {
    this.seek(span.start - margin, turn);
    this.choose(turn);
    this.#stopAt = span.end + margin;
    this.#play();
  }

  #play() {
    // A refusal is either a pause that came first, or reported by the element's "error" event.
    this.#audio.play().catch(() => {});
  }

  choose(turn) {
    if (turn === this.turn) return;
    this.turn = turn;
    this.emit("turn");
  }

  #followEachFrame() {
    cancelAnimationFrame(this.#frame);
    this.#follow();
    if (this.playing) this.#frame = requestAnimationFrame(() => this.#followEachFrame());
  }

  #follow() {
    const audio = this.#audio;
    if (!this.ready || audio.seeking || (audio.paused && !audio.ended)) return;
    const before = this.time;
    // The element rounds a time that it is given, at times to just before the turn or word that was meant.
    if (audio.currentTime < before && audio.currentTime > before - 0.05) return;
    this.time = Math.min(audio.ended ? this.duration : audio.currentTime, this.duration, this.#stopAt);
    if (this.time === this.#stopAt) audio.pause();
    else if (this.#stopAt === Infinity) this.#moveOn(before);
    this.emit("time");
  }

  #moveOn(before) {
    const latest = this.#labels.turnAt(this.time);
    if (latest && (!this.turn || latest.start > before || !holds(this.turn, this.time))) this.choose(latest);
  }
}
