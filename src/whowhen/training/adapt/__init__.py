"""Adapting the neural engine: from labelled corpora to a folder with models, their config, and a report."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from whowhen.corpus import Corpus, CorpusLike, load_corpus, load_subsets
from whowhen.diarizer import ConfigLike, Diarizer
from whowhen.errors import UsageError, WhowhenError, require_extra
from whowhen.evaluation.tally import Tally
from whowhen.files import replacing, sha256_of, write_atomically
from whowhen.models import store
from whowhen.models.embedding import EmbeddingModel, load_embedding_model, resolved
from whowhen.models.runtime import choose_runtime
from whowhen.models.segmentation import Segmenter
from whowhen.options import Options
from whowhen.options.config import Config, write_config
from whowhen.report.adaptation import plot_confusions
from whowhen.synthesis.sounds import Paths, audio_files
from whowhen.threads import one_blas_thread
from whowhen.training.adapt.holding import HeldAudio, divide_held_audio
from whowhen.training.adapt.outcome import Adapted, HeldOut, Judge, Training
from whowhen.training.adapt.parts import Inspector, Part, fingerprint, seconds_in
from whowhen.training.adapt.rounds import Round, plan_rounds
from whowhen.training.adapt.selection import Chooser, fit_backend
from whowhen.training.adapt.settings import AdaptKeywords, AdaptSettings
from whowhen.training.run import Progress

_MODELS = {
    "segmentation": "segmentation.onnx",
    "neural.backend": "backend.npz",
    "neural.counting": "counting.json",
}
_CONFIG, _REPORT, _PLOT, _WORK = "config.toml", "report.json", "confusion.png", ".adapting"


def adapt(
    corpora: CorpusLike | Iterable[CorpusLike],
    folder: str | os.PathLike[str],
    *,
    development: CorpusLike | None = None,
    test: CorpusLike | None = None,
    hold: Paths = None,
    config: ConfigLike | None = None,
    threads: int | None = None,
    force: bool = False,
    progress: Progress = lambda share, caption: None,
    **settings: Unpack[AdaptKeywords],
) -> Adapted:
    """Fit the segmenter, an embedding back end, the counting model and thresholds; score on held-out data.

    `hold` is files or folders of real, unlabelled recordings, on which the results must stay much the same.
    `config` gives the models and options to start from, and `settings` are those of `AdaptSettings`.
    Work is kept in `folder` until it is done, so the same call resumes after an interruption.
    """
    require_extra("train", "torch", "lightning", "matplotlib")
    folder, chosen = Path(folder), AdaptSettings.of(settings)
    original = Diarizer(config) if threads is None else Diarizer(config, threads=threads)
    _check_request(original.options, folder, force)
    sources = [corpora] if isinstance(corpora, Corpus | str | os.PathLike) else list(corpora)
    loaded = {_name(source): load_subsets(source) for source in sources}
    extra = {
        role: corpus for role, corpus in (("development", development), ("test", test)) if corpus is not None
    }
    if not loaded or any("train" not in subsets for subsets in loaded.values()):
        raise UsageError("adapting needs a corpus, and each protocol a train subset")
    if (held_files := audio_files(hold)) and chosen.method == "paper":
        raise UsageError("the paper's method holds the model to no audio; leave out --hold or --method")

    options = original.options.changed({"voice_model": resolved(original.options.voice_model)})
    runtime, work = choose_runtime(options.device, options.precision, options.workers), folder / _WORK
    start = Path(options.segmentation) if options.segmentation else store.obtain(store.SEGMENTATION)
    segmenter = Segmenter(start, runtime) if chosen.unlabelled == "skip" else None
    inspector = Inspector(options, segmenter, work / "sound", lambda share, caption: progress(0, caption))
    try:
        sets = [inspector.sets(name, subsets) for name, subsets in loaded.items()]
        given = {
            role: inspector.sets(_name(corpus), {role: load_corpus(corpus)})[role]
            for role, corpus in extra.items()
        }
        rounds = plan_rounds(sets, given, chosen.folds, chosen.seed, inspector.note)
        held = HeldAudio()
        if held_files:
            held = divide_held_audio(inspector.unlabelled(held_files), original, work / "sound")
    except WhowhenError:
        _remove(work / "sound", up_to=folder)
        raise

    model = load_embedding_model(options.voice_model, runtime)
    before, scored = Judge(original), []
    with one_blas_thread():
        for number, split in enumerate(rounds):

            def report(share: float, caption: str, number: int = number) -> None:
                stage = f"fold {number + 1} of {len(rounds) - 1}: " if number < len(rounds) - 1 else ""
                progress((number + share) / len(rounds), stage + caption)

            changes, training = _adapt_round(split, held, options, start, model, chosen, work, report)
            old = before.tallies(split.test, lambda share: report(0.9 + share / 20, "scoring the original"))
            after = Judge(Diarizer(options.changed(changes))) if changes else before
            new = after.tallies(split.test, lambda share: report(0.95 + share / 20, "scoring the adapted"))
            scored += [(number, *row) for row in zip(split.test, old, new, strict=True)]

    named = changes | {key: file for key, file in _MODELS.items() if key in changes}
    result = Adapted(
        folder / _CONFIG, _by_corpus(scored), named, training, chosen.model_dump(), tuple(inspector.notes)
    )
    _publish(result, options if result.helped else original.options, changes if result.helped else {})
    shutil.rmtree(work)
    return result


def _adapt_round(
    split: Round,
    held: HeldAudio,
    options: Options,
    start: Path,
    model: EmbeddingModel,
    settings: AdaptSettings,
    work: Path,
    progress: Progress,
) -> tuple[dict[str, Any], Training]:
    """The options that the round's development data chooses, and how training went."""
    from whowhen.training.adapt.fine_tuning import fine_tune, write_blends

    def report_step(share: float, caption: str) -> None:
        progress(0.7 * share, caption)

    # A run with other data or settings leaves this one's checkpoint alone.
    recipe = ascii((fingerprint(split.train, split.development, held.train), settings, sha256_of(start)))
    folder = work / hashlib.sha256(recipe.encode()).hexdigest()[:16]
    trained, backend = folder / "trained.onnx", folder / "backend.npz"
    tuned = fine_tune(
        start, split.train, split.development, settings, folder, options.workers, report_step, held=held.train
    )
    write_atomically(trained, tuned.model)
    blends = write_blends(start, trained, settings) if tuned.changed else {}
    if settings.method == "paper":
        share = max(blends, default=0)
        return {"segmentation": blends[share]} if blends else {}, Training(tuned.losses, share)
    progress(0.7, "fitting the embedding back end")
    fitted = fit_backend(split.train, model, backend, settings.seed, options.workers)
    threshold, journal = model.calibration.threshold, folder / "trials.jsonl"
    chooser = Chooser(
        options, threshold, split.development, journal, partial(progress, 0.8), held.check, settings.drift
    )
    changes = chooser.choose(
        list(blends.values()), backend if fitted else None, split.train, folder / "counting.json"
    )
    blend = next((share for share, path in blends.items() if path == changes.get("segmentation")), 0)
    return changes, Training(tuned.losses, blend, chooser.drift(changes))


def _name(source: CorpusLike) -> str:
    return source.source if isinstance(source, Corpus) else os.fspath(source)


def _check_request(options: Options, folder: Path, force: bool) -> None:
    if options.engine != "neural":
        raise UsageError(f"adapt fits the neural engine, not {options.engine}")
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise UsageError(f"{folder}: is a file, not a folder")
    values = options.flat()
    for key, name in _MODELS.items():
        if values[key] and Path(values[key]).resolve() == (folder / name).resolve():
            raise UsageError(f"{folder}: holds the model to start from; name another folder")
    there = [name for name in (_CONFIG, _REPORT, _PLOT, *_MODELS.values()) if os.path.exists(folder / name)]
    # A run that was killed while it wrote its results has no config yet.
    interrupted = _CONFIG not in there and os.path.exists(folder / _WORK)
    if there and not force and not interrupted:
        raise UsageError(f"{folder / there[0]}: exists; name a new folder, or replace it with --force")


def _remove(folder: Path, up_to: Path) -> None:
    """With its parents, where that leaves them empty."""
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        folder.parent.rmdir()
        up_to.rmdir()


def _by_corpus(scored: Sequence[tuple[int, Part, Tally, Tally]]) -> tuple[HeldOut, ...]:
    found = []
    for name in dict.fromkeys(part.corpus for _, part, _, _ in scored):
        rounds, parts, before, after = zip(*(row for row in scored if row[1].corpus == name), strict=True)
        found.append(HeldOut(name, seconds_in(parts), len(set(rounds)), list(before), list(after)))
    return tuple(found)


def _publish(result: Adapted, options: Options, changes: dict[str, Any]) -> None:
    folder, report = result.config.parent, result.as_dict()
    result.config.unlink(missing_ok=True)
    for key, name in _MODELS.items():
        if key in changes:
            write_atomically(folder / name, Path(changes[key]).read_bytes())
            changes = changes | {key: folder / name}
        else:
            (folder / name).unlink(missing_ok=True)
    write_atomically(folder / _REPORT, json.dumps(report, indent=1))
    plot_confusions(report, folder / _PLOT)
    options = options.changed(changes)
    checksums = {role: model.sha256 for role, model in Diarizer(options).models.items()} if changes else {}
    with replacing(result.config) as temporary:
        write_config(temporary, Config(options.changed({"threads": None, "device": "auto"}), checksums))
        temporary.write_bytes(f"# {result.verdict}\n".encode() + temporary.read_bytes())
