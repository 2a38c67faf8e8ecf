"""For `dku_recipe`: our version of the talk's tables, in Markdown. DER has no collar, and scores overlap."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from dku_systems import Bench, System

from whowhen.evaluation import Tally
from whowhen.files import write_atomically
from whowhen.options.config import SHIPPED, Config, read_config, write_config
from whowhen.threads import one_blas_thread

TRAINED, SETS = ("ivector", "xvector", "resnet-vector"), ("real", "mixed")
DER_COLUMNS = ("real, reference speech", "mixed, reference speech", "real", "mixed")
SUBMITTED = System((("resnet-vector", "lstm"),), "spectral", "vb", overlap=True)
BASELINE = System((("xvector", "plda"),), "ahc", speech="webrtc", plda_energy=0.3)
FUSED = System(tuple((embedding, "lstm") for embedding in reversed(TRAINED)), "spectral")


def table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    rows = list(rows)
    rules = ["--:" if isinstance(cell, float) else "---" for cell in rows[0]]
    cells = [[f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in (columns, rules, *cells))


def ders(bench: Bench, system: System) -> list[float]:
    return [bench.total(system, name, reference).der for reference in (True, False) for name in SETS]


def speech_table(bench: Bench, folder: Path) -> str:
    sets = (*SETS, "restaurant")
    detectors = {
        "WebRTC": "webrtc",
        "ResNet-LSTM": str(folder / "speech-base.onnx"),
        "ResNet-LSTM, adapted": "resnet-lstm",
        "segmentation-3.0": "segmentation",
    }
    rows = [
        [
            "Always speech",
            *(100 * float(bench.detection("speech", "webrtc", name)[1].mean()) for name in sets),
        ]
    ]
    for label, choice in detectors.items():
        rows.append(
            [
                label,
                *(100 * float(np.equal(*bench.detection("speech", choice, name)).mean()) for name in sets),
            ]
        )
    return table("Speech detection: frame accuracy", ["Detector", *sets], rows)


def pairs_table(bench: Bench) -> str:
    def rates(embedding: str, scorings: Sequence[str]) -> list[object]:
        return [
            bench.error_rate(embedding, scoring, name) if scoring in scorings else "-"
            for name in SETS
            for scoring in ("cosine", "plda", "lstm")
        ]

    rows = [[embedding, *rates(embedding, ["cosine", "plda", "lstm"])] for embedding in TRAINED]
    rows += [[embedding, *rates(embedding, ["cosine"])] for embedding in ("untrained", "compact", "campplus")]
    columns = [f"{name}, {scoring}" for name in SETS for scoring in ("cosine", "plda", "lstm")]
    return table("Pairs of windows: equal error rate", ["Embedding", *columns], rows)


def single_systems() -> Iterator[System]:
    for embedding in TRAINED:
        for scoring in ("cosine", "plda", "lstm"):
            yield from (System(((embedding, scoring),), clustering) for clustering in ("ahc", "spectral"))
        yield System(((embedding, "plda"),), "vbx")


def systems_table(bench: Bench) -> str:
    pretrained = [
        System(((model, "cosine"),), way) for model in ("compact", "campplus") for way in ("ahc", "spectral")
    ]
    rows = (
        [*system.parts[0], system.clustering, bench.total(system, "dev").der, *ders(bench, system)]
        for system in (*single_systems(), *pretrained)
    )
    return table(
        "Embedding, scoring and clustering: DER",
        ["Embedding", "Scoring", "Clustering", "dev", *DER_COLUMNS],
        rows,
    )


def fusion_table(bench: Bench, best: System) -> str:
    systems = {
        f"Best on dev: {best}": best,
        "Three embeddings, lstm + spectral": FUSED,
        "Three embeddings, plda + ahc": System(tuple((model, "plda") for model, _ in FUSED.parts), "ahc"),
    }
    return table(
        "Fusion: DER",
        ["System", *DER_COLUMNS],
        ([label, *ders(bench, system)] for label, system in systems.items()),
    )


def resegmentation_table(bench: Bench, best: System) -> str:
    rows = (
        [label, way, *ders(bench, replace(system, resegmentation=way))]
        for label, system in (("Best", best), ("Fused", FUSED))
        for way in ("none", "gmm", "vb")
    )
    return table("Resegmentation: DER", ["System", "Resegmentation", *DER_COLUMNS], rows)


def overlap_tables(bench: Bench) -> str:
    def detection(choice: str, name: str) -> list[float]:
        found, truth = bench.detection("overlap", choice, name)
        return [100 * float((found & truth).sum() / max(whole.sum(), 1)) for whole in (found, truth)]

    chance = [
        figure
        for name in SETS
        for figure in (100 * float(bench.detection("overlap", "resnet-lstm", name)[1].mean()), 100.0)
    ]
    rows = [
        [choice, *(figure for name in SETS for figure in detection(choice, name))]
        for choice in ("resnet-lstm", "segmentation")
    ]
    columns = [f"{name}, {what}" for name in SETS for what in ("precision", "recall")]

    def labelled(system: System) -> list[float]:
        return [bench.total(system, name).overlap.as_dict()["recall"] for name in SETS]

    systems = {"Without": replace(SUBMITTED, overlap=False), "With": SUBMITTED}
    return "\n".join(
        [
            table(
                "Overlap detection, by frame", ["Detector", *columns], [["Always overlap", *chance], *rows]
            ),
            table(
                "Overlap labels in dku.toml: DER, and the recall of overlap in the turns",
                ["Overlap", *DER_COLUMNS, "real, recall", "mixed, recall"],
                ([label, *ders(bench, system), *labelled(system)] for label, system in systems.items()),
            ),
        ]
    )


def gain_table(bench: Bench) -> str:
    def figures(system: System) -> list[float]:
        return [*ders(bench, system), bench.total(system, "interviews", False).der, bench.wrong_words(system)]

    theirs, ours = figures(BASELINE), figures(SUBMITTED)
    gains = [100 * (before - after) / before for before, after in zip(theirs, ours, strict=True)]
    rows = [["dihard-baseline.toml", *theirs], ["dku.toml", *ours], ["Relative gain, %", *gains]]
    columns = ["System", *DER_COLUMNS, "interviews", "interviews, wrong words"]
    return table("The gain over the baseline: DER", columns, rows)


def domain_table(bench: Bench) -> str:
    def domain(name: str, recording: str) -> str:
        if name == "mixed":
            return f"mixed, {recording.partition('_')[2]}"
        kinds = {"ami": "meetings", "call": "calls", "phone": "calls", "vox": "web video", "web": "web video"}
        return f"real, {kinds[recording.partition('_')[0]]}" if name == "real" else name

    groups: dict[str, list[list[Tally]]] = {}
    for name in (*SETS, "restaurant"):
        runs = [
            bench.tallies(system, name, reference)
            for system in (SUBMITTED, BASELINE)
            for reference in (True, False)
        ]
        for recording, *tallies in zip(bench.sets[name], *runs, strict=True):
            groups.setdefault(domain(name, recording.name), []).append(tallies)
    rows = (
        [name, len(group), *(sum(column, Tally()).der for column in zip(*group, strict=True))]
        for name, group in groups.items()
    )
    columns = ["dku, reference speech", "dku", "baseline, reference speech", "baseline"]
    return table("DER by domain", ["Domain", "Recordings", *columns], rows)


def tables(data: Path, folder: Path, threads: int | None) -> str:
    """Write tables.md, and both shipped configs with the thresholds that were chosen for these models."""
    bench = Bench(data, folder, threads)
    with one_blas_thread():
        best = min(single_systems(), key=lambda system: bench.total(system, "dev").der)
        parts = [
            speech_table(bench, folder),
            pairs_table(bench),
            systems_table(bench),
            fusion_table(bench, best),
            resegmentation_table(bench, best),
            overlap_tables(bench),
            gain_table(bench),
            domain_table(bench),
        ]
    chosen = {
        "dku.toml": bench.chosen(SUBMITTED) | {"speech_threshold": bench.speech_threshold(SUBMITTED.speech)},
        "dihard-baseline.toml": bench.chosen(BASELINE),
    }
    for name, thresholds in chosen.items():
        options = read_config(SHIPPED / name).options.changed({"modular": thresholds | {"models": folder}})
        write_config(folder / name, Config(options))
    write_atomically(folder / "tables.md", "\n".join(parts))
    return f"chose {chosen}"
