// Keeping the current line in sight, unless the reader has scrolled away from it.

export class Following {
  #line;
  #watcher;

  /** `button` shows while the line is out of sight, and leads back to it. */
  constructor(scroller, button) {
    this.scroller = scroller;
    this.#watcher = new IntersectionObserver((seen) => (button.hidden = seen.at(-1).isIntersecting), { root: scroller });
    button.onclick = () => this.moveTo(this.#line, true);
  }

  moveTo(line, jumped) {
    if (!line) return;
    const wasFollowing = !this.#line || this.#place(this.#line).inSight;
    this.#line = line;
    this.#watcher.disconnect();
    this.#watcher.observe(line);
    const { top, bottom, height, inSight } = this.#place(line);
    // A line that was clicked stays under the pointer.
    if (jumped ? top >= 0 && bottom <= height : !wasFollowing || (top >= 0 && bottom < 0.8 * height)) return;
    if (inSight) this.scroller.scrollBy({ top: top - height / 4, behavior: "smooth" });
    else this.#jump(line, 3);
  }

  /** The heights of lines far away were guesses, so the aim is corrected as they are laid out. */
  #jump(line, tries) {
    const { top, height } = this.#place(line);
    this.scroller.scrollTop += top - height / 4;
    if (tries > 1) requestAnimationFrame(() => line === this.#line && this.#jump(line, tries - 1));
  }

  #place(line) {
    const [box, own] = [this.scroller.getBoundingClientRect(), line.getBoundingClientRect()];
    const [top, bottom] = [own.top - box.top, own.bottom - box.top];
    return { top, bottom, height: box.height, inSight: bottom > 0 && top < box.height };
  }
}
