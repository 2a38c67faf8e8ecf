"""Train every stage of the modular engine at its small size, and print our version of the DKU talk's tables.

    python benchmarks/dku_recipe.py FOLDER [--threads N] [--only STEP...]

It trains on voices/train, sounds, and six of the interviews without their labels. The same command resumes.
FOLDER then serves as modular.models, and holds the tables as tables.md.
"""

import argparse
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from dku_data import label_interviews, mix_conversations, relabel_mixed, target_domains
from dku_tables import tables
from measuring import prepare

from whowhen.files import write_atomically
from whowhen.training.backends.ivector import train_ivector
from whowhen.training.backends.plda import train_plda
from whowhen.training.backends.scorer import train_scorer
from whowhen.training.detector import train_overlap, train_speech
from whowhen.training.embedding import train_voice
from whowhen.training.run import keep_freed_memory

EMBEDDINGS = {"ivector": "ivector.npz", "xvector": "xvector.onnx", "resnet-vector": "resnet-vector.onnx"}
EMBEDDING_STEPS, DETECTOR_STEPS = 3500, 1500


def steps(data: Path, folder: Path, threads: int | None) -> dict[str, Callable[[], object]]:
    """By the name of what each one makes, in order."""
    voices, conversations, sounds = data / "voices" / "train", folder / "train", data / "sounds"
    settings = {"threads": threads, "cache": folder / "cache", "force": True}
    embedding = partial(train_voice, voices, steps=EMBEDDING_STEPS, noises=sounds / "noise")

    def adapt_speech(model: Path, **more: object) -> object:
        start = folder / "speech-base.onnx"
        return train_speech(target_domains(folder), model, start=start, steps=400, noises=sounds, **more)

    trainings = {
        "speech-base.onnx": partial(train_speech, folder / "speech", steps=DETECTOR_STEPS, noises=sounds),
        "speech.onnx": adapt_speech,
        "overlap.onnx": partial(train_overlap, conversations, steps=DETECTOR_STEPS, noises=sounds),
        "ivector.npz": partial(train_ivector, voices),
        "eigenvoices.npz": partial(train_ivector, voices, eigenvoices=True),
        "xvector.onnx": partial(embedding, architecture="xvector"),
        "resnet-vector.onnx": partial(embedding, architecture="resnet-vector"),
    }
    for name, file in EMBEDDINGS.items():
        domain = folder / "dev" / "ordinary"
        trainings[f"plda-{name}.npz"] = partial(train_plda, voices, embedding=folder / file, domain=domain)
        trainings[f"scorer-{name}.onnx"] = partial(train_scorer, conversations, embedding=folder / file)
    return {
        "mixing": partial(mix_conversations, data, folder, **settings),
        "labelling": partial(label_interviews, data, folder, **settings),
        "relabelling": partial(relabel_mixed, folder, **settings),
        **{name: partial(train, folder / name, **settings) for name, train in trainings.items()},
        "tables.md": partial(tables, data, folder, threads),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int)
    parser.add_argument(
        "--only", nargs="+", metavar="STEP", help="do these steps alone, even if they are done"
    )
    arguments = parser.parse_args()
    keep_freed_memory()
    folder, total = arguments.folder, 0.0
    for name, step in steps(prepare(), folder, arguments.threads).items():
        record = folder / f"{name}.done"
        if name in arguments.only if arguments.only else not record.exists():
            began = time.process_time()
            summary = str(step())
            write_atomically(
                record, json.dumps({"cpu_seconds": time.process_time() - began, "summary": summary})
            )
        if record.exists():
            done = json.loads(record.read_text())
            total += done["cpu_seconds"]
            print(f"{name:26}{done['cpu_seconds'] / 60:5.1f} CPU minutes  {done['summary']}", flush=True)
    print(f"{'in all':26}{total / 60:5.1f} CPU minutes")
    if (folder / "tables.md").exists():
        print(f"\n{(folder / 'tables.md').read_text()}")


if __name__ == "__main__":
    main()
