"""The neural engine's costly half: one pass over the audio, with both networks at work side by side."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from whowhen.algorithms.clustering import unit
from whowhen.algorithms.filterbank import HOP, frame_count, log_mel
from whowhen.algorithms.labelling import Links
from whowhen.audio import RATE
from whowhen.engines import Progress
from whowhen.engines.front_end import FrontEnd
from whowhen.engines.neural.attention import Attention, Heard, Look
from whowhen.engines.neural.cutting import Cutter, Piece
from whowhen.engines.neural.links import links_between, slots_of
from whowhen.engines.neural.pace import Pace
from whowhen.engines.neural.windows import Batch, batches, lifted
from whowhen.engines.parallel import in_order
from whowhen.models.segmentation import FRAME_SECONDS, Segmenter
from whowhen.models.voice import VoiceModel

_OPEN_PACKS = 3


@dataclass(frozen=True)
class Findings:
    """A slot is one voice in one span of steady speech; an overlap has two, side by side."""

    duration: float
    frames: np.ndarray
    """(frames, 3): the chances of speech and of overlap, and whether a span's first slot is the stronger."""
    extents: np.ndarray
    """(slots, 2): first frame and end."""
    partners: np.ndarray
    """(slots,): the other slot of the same span, or the slot itself."""
    vectors: np.ndarray
    """(slots, d): the unit voice vector of the span, or zeros."""
    heard: np.ndarray
    """(slots,): the seconds behind that vector."""
    links: Links
    regions: np.ndarray | None
    delays: np.ndarray | None
    delay_step: float


def listen(
    source: FrontEnd,
    regions: np.ndarray | None,
    segmenter: Segmenter,
    voice_model: VoiceModel,
    pace: Pace,
    workers: int,
    progress: Progress,
) -> Findings:
    cutter = Cutter(pace, regions)
    cores = threading.Semaphore(workers)
    # More jobs are kept in hand than can run, so that no core waits while this thread decodes.
    in_hand = 1 if workers == 1 else workers + 2

    def segment(batch: Batch) -> tuple[Batch, np.ndarray]:
        with cores:
            return batch, segmenter(batch.windows())

    def embed(pack: list[Look]) -> list[Heard]:
        with cores:
            features = [log_mel(lifted(look.samples)) for look in pack]
            seconds = [len(frames) * HOP / RATE for frames in features]
            return list(map(Heard, pack, seconds, unit(voice_model.embed(features))))

    def pieces() -> Iterator[Piece]:
        windows = batches(source.blocks(), round(pace.step / FRAME_SECONDS), segmenter.batch)
        for segmented in in_order(segment, windows, workers):
            yield from cutter.add(*segmented)
            progress(cutter.done * FRAME_SECONDS)

    def embedded(looks: Iterable[Look]) -> Iterator[Heard]:
        return chain.from_iterable(in_order(embed, _packs(looks, voice_model), in_hand))

    attention = Attention(pace, voice_model)
    for again in embedded(attention.second_looks(embedded(attention.first_looks(pieces())))):
        attention.keep(again)

    heard, vectors = attention.found(len(cutter.spans))
    slots = slots_of(cutter.spans)
    span = slots[:, 0]
    return Findings(
        duration=cutter.length / RATE,
        frames=np.concatenate([np.zeros((0, 3), np.float16), *cutter.frames]),
        extents=slots[:, 1:3],
        partners=span.searchsorted(span) + span.searchsorted(span, "right") - 1 - np.arange(len(span)),
        vectors=vectors[span],
        heard=heard[span],
        links=links_between(slots, cutter.windows),
        regions=regions,
        delays=source.delays,
        delay_step=source.delay_step,
    )


def _packs(looks: Iterable[Look], voice_model: VoiceModel) -> Iterator[list[Look]]:
    """Group looks into calls of the voice model, each in the first of a few open packs that has room."""
    packs: list[list[Look]] = []
    filled: list[float] = []
    for look in looks:
        room = voice_model.room(frame_count(len(look.samples)))
        place = next((place for place, share in enumerate(filled) if share + room <= 1), len(packs))
        if place == len(packs):
            packs.append([])
            filled.append(0)
        packs[place].append(look)
        filled[place] += room
        if len(packs) > _OPEN_PACKS:
            fullest = filled.index(max(filled))
            del filled[fullest]
            yield packs.pop(fullest)
    yield from packs
