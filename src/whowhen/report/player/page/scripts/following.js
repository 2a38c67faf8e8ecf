// Keeping the current word or line in sight, unless the reader has scrolled away from it.

export class Following {
  #target;
  #watcher;

  /** `button` shows while the target is out of sight, and leads back to it. */
  constructor(scroller, button) {
    this.scroller = scroller;
    this.#watcher = new IntersectionObserver((seen) => (button.hidden = seen.at(-1).isIntersecting), {
      root: scroller,
    });
    button.onclick = () => this.moveTo(this.#target, true);
  }

  moveTo(target, jumped) {
    if (!target) return;
    const wasFollowing = !this.#target || this.#place(this.#target).near;
    this.#target = target;
    this.#watcher.disconnect();
    this.#watcher.observe(target);
    if (!jumped && !wasFollowing) return;
    const { top, bottom, height, near } = this.#place(target);
    // What was clicked stays under the pointer.
    if (top >= 0 && bottom <= (jumped ? height : 0.75 * height)) return;
    if (near) this.scroller.scrollBy({ top: top - height / 4, behavior: "smooth" });
    else this.#jump(target, 3);
  }

  /** The heights of lines far away were guesses, so the aim is corrected as they are laid out. */
  #jump(target, tries) {
    const { top, height } = this.#place(target);
    this.scroller.scrollTop += top - height / 4;
    if (tries > 1) requestAnimationFrame(() => target === this.#target && this.#jump(target, tries - 1));
  }

  /** Near is in sight, or so little below it that a smooth scroll may be on its way there. */
  #place(target) {
    const [box, own] = [this.scroller.getBoundingClientRect(), target.getBoundingClientRect()];
    const [top, bottom] = [own.top - box.top, own.bottom - box.top];
    return { top, bottom, height: box.height, near: bottom > 0 && top < box.height + 2 * own.height };
  }
}
