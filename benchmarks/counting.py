"""How well speakers are counted and told apart on the recordings of `real_speech`, and fitting for that.

    python benchmarks/counting.py score [SYSTEM]        the engine as it is
    python benchmarks/counting.py validate [SYSTEM]     each recording by a model fitted without its people
    python benchmarks/counting.py fit SYSTEM -o FILE    fit a counting model to all but `mixed` and `fresh`

compact's model was fitted with `--weight read 4 --weight "read changes" 1`.

A system is `default`, or options such as `preset=fast,voice_model=compact`. Analyses are cached until the
models, the options or the source of the first two steps change, so that a change to clustering takes seconds.
"""

import argparse
import json
import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import real_speech
from measuring import diarizer_for, pooled, prepare
from scipy.optimize import linear_sum_assignment
from senko_runner import CACHE

from whowhen import Diarization, Diarizer, score
from whowhen.audio import RATE
from whowhen.checksums import digest
from whowhen.diarizer import Analysis
from whowhen.engines import neural
from whowhen.engines.neural import params
from whowhen.engines.neural.fitting import Example, fit_counting_model
from whowhen.files import write_atomically
from whowhen.models.counting import CountingModel

NEVER_FITTED = ("mixed", "fresh")
# Whole real recordings are few beside the cut and mixed ones, and are what users have.
WEIGHTS = {"real": 2, "interviews": 2, "joined": 3, "excerpts": 2}
WEIGHTS |= {"read": 2, "read changes": 4, "short read": 0.5}
# These are also fitted as `fast` cuts them, with its other lengths.
ALSO_FAST = ("interviews", "sittings", "real", "real excerpts", "short read", "short panels")
# Each recording is scored by the first fold that holds all of its people, with a model fitted on recordings
# that have none of them. The meetings and calls of `real` count as one person here, and so do the readers.
FOLDS = (
    {"person1", "person2", "person3"},
    {"person2", "person4", "person7", "person8"},
    {"person1", "person2", "person4", "person5"},
    {f"person{number}" for number in range(1, 9)},
    {"real"},
    {"readers"},
)
_PEOPLE_OF_SET = dict.fromkeys(("real", "real, later", "real excerpts"), "real")
_PEOPLE_OF_SET |= dict.fromkeys(
    ("short read", "short panels", "read changes", "read", *NEVER_FITTED), "readers"
)


class Analysed(NamedTuple):
    set_name: str
    reference: Diarization
    words: Diarization | None
    analysis: Analysis

    @property
    def people(self) -> set[str]:
        group = _PEOPLE_OF_SET.get(self.set_name)
        return {group} if group else set(self.reference.speakers)


def cache_file(diarizer: Diarizer, set_name: str) -> Path:
    steps = Path(neural.__file__).parent
    sources = [Path(real_speech.__file__), steps / "segmentation.py", steps / "embedding.py"]
    numbers = {
        name: repr(value) for name, value in vars(params).items() if name.isupper() and "LIVE" not in name
    }
    key = digest(
        dict(diarizer.models), diarizer.options.costly(), numbers, [path.read_text() for path in sources]
    )
    return CACHE / "analyses" / f"{set_name} {key[:16]}.pickle"


def analysed(diarizer: Diarizer, set_name: str, data: Path) -> list[Analysed]:
    if not (path := cache_file(diarizer, set_name)).exists():
        rows = []
        for case in real_speech.SETS[set_name](data):
            rows.append(
                (set_name, case.reference, case.words, diarizer.analyse(case.samples, sample_rate=RATE))
            )
        write_atomically(path, pickle.dumps(rows))
    return [Analysed(*row) for row in pickle.loads(path.read_bytes())]


def fitted(cases: Iterable[Analysed], threshold: float) -> CountingModel:
    examples = [
        Example.of(case.analysis.findings.slots, case.reference, WEIGHTS.get(case.set_name, 1))
        for case in cases
        if case.set_name not in NEVER_FITTED
    ]
    return fit_counting_model(examples, threshold)


def cross_validated(cases: Sequence[Analysed], threshold: float) -> Callable[[Analysed], CountingModel]:
    """Return a function that gives a case a model that has met none of its people."""
    models = [fitted((case for case in cases if not case.people & fold), threshold) for fold in FOLDS]
    return lambda case: next(model for model, fold in zip(models, FOLDS, strict=True) if case.people <= fold)


def wrong_words(words: Diarization, result: Diarization) -> int:
    """Count the words that lie mostly in, or else nearest to, a turn of somebody else."""
    turns = result.exclusive().turns
    if not turns:
        return len(words)
    start, end = np.array([turn[:2] for turn in turns]).T
    counts = np.zeros((len(words.speakers), len(result.speakers)), int)
    rows, columns = ({name: n for n, name in enumerate(labels.speakers)} for labels in (words, result))
    for word in words:
        nearest = turns[(np.minimum(end, word.end) - np.maximum(start, word.start)).argmax()]
        counts[rows[word.speaker], columns[nearest.speaker]] += 1
    return len(words) - counts[linear_sum_assignment(-counts)].sum()


def report(results: Mapping[str, Sequence[tuple[Analysed, Diarization]]]) -> None:
    """The interviews' references leave out fillers and short replies, so their DER says little."""
    print(
        f"{'':14} files  count right  too many  too few  close calls (wrong)  words wrong  confusion    DER"
    )
    for name, pairs in results.items():
        surplus = np.array([len(result.speakers) - len(case.reference.speakers) for case, result in pairs])
        close = np.array([result.runner_up is not None for _, result in pairs])
        tally = pooled([score(case.reference, result) for case, result in pairs])
        words = [(wrong_words(case.words, result), len(case.words)) for case, result in pairs if case.words]
        wrong = f"{100 * np.divide(*np.sum(words, axis=0)):.2f}%" if words else ""
        print(
            f"{name:14} {len(pairs):5} {np.mean(surplus == 0):12.1%}"
            f" {np.sum(surplus > 0):9} {np.sum(surplus < 0):8}"
            f" {close.sum():12} {f'({np.sum(close & (surplus != 0))})':>7} {wrong:>12}"
            f" {tally.confusion:10.2f} {tally.der:6.2f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=("score", "validate", "fit"))
    parser.add_argument("system", nargs="?", default="default")
    parser.add_argument("--sets", nargs="+", choices=real_speech.SETS, default=list(real_speech.SETS))
    parser.add_argument("-o", "--output", type=Path, default=Path("counting.json"))
    parser.add_argument("--weight", nargs=2, metavar=("SET", "N"), action="append", default=[])
    arguments, data = parser.parse_args(), prepare()
    WEIGHTS.update((name, float(weight)) for name, weight in arguments.weight)
    diarizer = diarizer_for(arguments.system)
    pipeline = diarizer.engine.inner
    cases = [case for name in arguments.sets for case in analysed(diarizer, name, data)]

    fitting = list(cases)
    if arguments.task != "score":
        fast = Diarizer(diarizer.options, preset="fast")
        fitting += [
            case for name in arguments.sets if name in ALSO_FAST for case in analysed(fast, name, data)
        ]

    threshold = pipeline.voice_model.calibration.threshold
    if arguments.task == "fit":
        pipeline.counting = fitted(fitting, threshold)
        write_atomically(arguments.output, json.dumps(pipeline.counting.as_record()) + "\n")
    model_for = cross_validated(fitting, threshold) if arguments.task == "validate" else None
    results: dict[str, list[tuple[Analysed, Diarization]]] = {name: [] for name in arguments.sets}
    for case in cases:
        if model_for:
            pipeline.counting = model_for(case)
        results[case.set_name].append((case, diarizer.assign(case.analysis)))
    report(results)


if __name__ == "__main__":
    main()
