"""What linking an episode costs as a library grows.

    python benchmarks/catalogue.py [--sizes 100 1000]

A show has two hosts in every episode, and one to three guests, of whom one in five has been on before. No
network runs: a person is a random direction, and their voice in an episode is near it. The figures are CPU
time, as the median of nine episodes, and leave out the diarizing, which does not depend on the library.

`episode` is what a batch spends on each: matching, storing, and writing appearances.csv and the RTTM file.
`run` is what a command spends once: opening the library, reading its voiceprints, and looking for new names.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from statistics import median

import numpy as np
from measuring import prepare

import whowhen
from whowhen.algorithms.clustering import l2_normalise
from whowhen.batch.jobs import Job
from whowhen.batch.outputs import Outputs
from whowhen.batch.renaming import update_linked_files
from whowhen.turns import Provenance
from whowhen.voices.library import Library

TURNS, SECONDS, RUNS = 150, 600.0, 9
RETURNING, SITTING_NOISE = 0.2, 0.4


def show(diarizer: whowhen.Diarizer) -> Iterator[whowhen.Diarization]:
    random, size = np.random.default_rng(0), diarizer.engine.inner.voice_model.dimensions
    made_by = Provenance("neural", diarizer.models, diarizer.options.for_record())

    def direction() -> np.ndarray:
        return l2_normalise(random.normal(size=size))

    people = [direction(), direction()]
    for number in count():
        cast = {0, 1}
        for _ in range(random.integers(1, 4)):
            if random.random() < RETURNING and len(people) > 2:
                cast.add(random.integers(2, len(people)))
            else:
                cast.add(len(people))
                people.append(direction())
        voices = {
            f"SPEAKER_{place:02d}": l2_normalise(people[person] + SITTING_NOISE * direction())
            for place, person in enumerate(cast)
        }
        edges = np.sort(random.uniform(0, SECONDS, 2 * TURNS)).round(3).reshape(-1, 2).tolist()
        turns = tuple(whowhen.Turn(*span, str(random.choice(list(voices))), 0.9) for span in edges)
        yield whowhen.Diarization(turns, f"{number:04d}", SECONDS, turns, voices, made_by)


def link(library: Library, diarizer: whowhen.Diarizer, result: whowhen.Diarization) -> float:
    """The library's steps in `Outputs.update`."""
    folder = library.folder.parent
    source = folder / f"{result.name}.mp3"
    source.write_text(result.name)
    job = Job(source, Path(result.name), {"rttm": folder / "results" / f"{result.name}.rttm"})
    began = time.process_time()
    outputs = Outputs(job, diarizer)
    library.find(source, outputs.record.settings)
    library.known()
    number = library.link(result, source, outputs.record.settings)
    outputs.write(library.result(number))
    library.track(number, job.targets, False, current=True)
    return time.process_time() - began


def run(diarizer: whowhen.Diarizer, folder: Path) -> float:
    began = time.process_time()
    library = Library(folder, diarizer._enroller())
    library.known()
    update_linked_files(library)
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1000])
    sizes = parser.parse_args().sizes
    prepare()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary) / "library"
        diarizer = whowhen.Diarizer(known=folder, link=True)
        episodes, costs, first = show(diarizer), [], 0.0
        for size in sorted(sizes):
            costs += [link(diarizer.library, diarizer, next(episodes)) for _ in range(size - len(costs))]
            cost, once = median(costs[-RUNS:]), median(run(diarizer, folder) for _ in range(3))
            first = first or cost
            print(
                f"{size} episodes, {len(diarizer.library.known().names)} people: "
                f"episode {cost * 1000:.1f} ms ({cost / first:.2f}x), run {once * 1000:.0f} ms"
            )


if __name__ == "__main__":
    main()
