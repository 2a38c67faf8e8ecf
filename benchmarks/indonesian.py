"""The table of "Domain Adaptation of the Pyannote Diarization Pipeline for Conversational Indonesian Audio".

    python benchmarks/indonesian.py [RUN...] [--threads N]

Synthesises the corpora, adapts the models for each run that is named (default: all), and prints a row for
each. Everything is kept in .benchmark_cache/indonesian, so a second call resumes, or only prints. The runs
that end in `held` are held to four of the interviews. Words are scored on the other nine in every row.
"""

import argparse
import json
import logging
import os
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import indonesian_corpora as corpora
import real_speech
from counting import wrong_words
from measuring import pooled, prepare
from senko_runner import CACHE

from whowhen import Diarizer, Options, adapt
from whowhen.audio import RATE, media_files
from whowhen.corpus import load_corpus, load_subsets
from whowhen.evaluation.metrics import score
from whowhen.files import write_atomically
from whowhen.models import store
from whowhen.report.tables import text_table
from whowhen.training.adapt.fine_tuning import fine_tune
from whowhen.training.adapt.parts import Inspector
from whowhen.training.adapt.settings import AdaptSettings
from whowhen.training.run import keep_freed_memory

FOLDER = CACHE / "indonesian"
HELD_INTERVIEWS = 4
# Of a large corpus's own development and test sets, more conversations than this would add only time.
MOST_CHECKED = 20


class Run(NamedTuple):
    corpora: tuple[float | str, ...]
    """Hours of synthetic speech, or `real`."""
    held: bool = False


CORPORA = {"2h": (2,), "25h": (25,), "real": ("real",), "real+2h": ("real", 2)}
OURS = {name: Run(names) for name, names in CORPORA.items()}
OURS |= {f"{name}-held": Run(names, held=True) for name, names in CORPORA.items()}
# Hours and epochs.
PAPER = {"paper-2h": (2, 2), "paper-25h": (25, 1)}
RUNS = [*PAPER, *OURS]


def fine_tuned(name: str, options: Options) -> Diarizer:
    """The training of `whowhen adapt --method paper`, whose held-out check would discard the model."""
    (hours, epochs), folder = PAPER[name], FOLDER / "runs" / name
    if not (model := folder / "segmentation.onnx").exists():
        subsets, work = load_subsets(corpora.synthetic(FOLDER, hours, corpora.CLEAN)), folder / "work"
        del subsets["test"]
        sets = Inspector(options, None, work / "sound").sets(name, subsets)
        start, settings = store.obtain(store.SEGMENTATION), AdaptSettings(method="paper", epochs=epochs)
        tuned = fine_tune(start, sets["train"], sets["development"], settings, work, options.workers)
        write_atomically(model, tuned.model)
        shutil.rmtree(work)
    return Diarizer(options, segmentation=model)


def adapted(name: str, data: Path, options: Options) -> Diarizer:
    run, folder = OURS[name], FOLDER / "runs" / name
    if not (folder / "config.toml").exists():
        style = corpora.lifelike(data)
        made = [
            corpora.real(FOLDER, data) if isinstance(kind, str) else corpora.synthetic(FOLDER, kind, style)
            for kind in run.corpora
        ]
        sets: dict[str, Any] = {"corpora": made}
        if len(made) == 1:
            subsets = load_subsets(made[0])
            sets = {"corpora": subsets.pop("train")}
            sets |= {
                role: replace(one, recordings=one.recordings[:MOST_CHECKED]) for role, one in subsets.items()
            }
        hold = media_files(data / "interviews")[:HELD_INTERVIEWS] if run.held else None
        began = time.process_time()
        result = adapt(**sets, folder=folder, hold=hold, config=options)
        print(f"{name}: {time.process_time() - began:.0f} CPU seconds. {result.verdict}")
        print(f"{name}: {dict(result.changes)}, drift {result.training.drift}", flush=True)
    return Diarizer(folder / "config.toml", threads=options.threads)


def scores(diarizer: Diarizer, data: Path) -> dict[str, Any]:
    tests = {
        "synthetic": corpora.synthetic_test(FOLDER),
        "speakers": corpora.real_test(FOLDER, data),
        "recordings": load_corpus(data / "real"),
    }
    figures: dict[str, Any] = {
        name: pooled(
            [score(item.reference, diarizer(str(item.audio)), uem=item.uem) for item in corpus]
        ).as_dict()
        for name, corpus in tests.items()
    }
    interviews = real_speech.interviews(data)[HELD_INTERVIEWS:]
    wrong = sum(wrong_words(case.words, diarizer(case.samples, sample_rate=RATE)) for case in interviews)
    return figures | {"wrong_words": float(100 * wrong / sum(len(case.words) for case in interviews))}


def row(name: str, data: Path, options: Options) -> list[Any]:
    if not (path := FOLDER / "runs" / f"{name}.json").exists():
        if name in PAPER:
            diarizer = fine_tuned(name, options)
        else:
            diarizer = adapted(name, data, options) if name in OURS else Diarizer(options)
        write_atomically(path, json.dumps(scores(diarizer, data)))
    figures = json.loads(path.read_text())
    synthetic, speakers, recordings = (figures[key] for key in ("synthetic", "speakers", "recordings"))
    return [
        name,
        *(synthetic["der"], synthetic["overlap"]["f1"], speakers["der"], speakers["overlap"]["f1"]),
        *(recordings[key] for key in ("der", "miss", "false_alarm", "confusion")),
        figures["wrong_words"],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="*", metavar="RUN", help=", ".join(RUNS))
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    if unknown := set(arguments.runs) - set(RUNS):
        parser.error(f"no run is called {min(unknown)}")
    logging.basicConfig(format="%(message)s")
    keep_freed_memory()
    data, options = prepare(), Options(threads=arguments.threads, voice_model="campplus")
    # Piper's voices may have to be fetched.
    del os.environ["WHOWHEN_OFFLINE"]
    rows = [row(name, data, options) for name in ("unadapted", *(arguments.runs or RUNS))]
    headings = ["%", "synthetic DER", "overlap F1", "real speakers DER", "overlap F1"]
    print(text_table([*headings, "real/ DER", "miss", "false alarm", "confusion", "wrong words"], rows))


if __name__ == "__main__":
    main()
