"""Which stretches of a recording go into which file."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

import numpy as np

from whowhen.formats.text import one_line
from whowhen.intervals import intersection, union
from whowhen.turns import Diarization

By = Literal["speaker", "turn", "track"]
_NAME_BYTES = 120
_DEVICE = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d)\s*(?:\.|$)", re.IGNORECASE)


def cuts(result: Diarization, by: By, pad: float = 0.0, skip_overlap: bool = False) -> dict[str, np.ndarray]:
    """Each file's name, with no suffix, and its sorted, disjoint (n, 2) spans in seconds."""
    names, spans = file_names(result.speakers), result.spans()
    found = {}
    for speaker, own in spans.items():
        others = union(np.concatenate([own[:0], *(spans[other] for other in spans if other != speaker)]))
        if by != "turn":
            kept = _trimmed(own, others, pad, skip_overlap)[0]
            found[names[speaker] + ".track" * (by == "track")] = union(kept)
            continue
        numbered = [(number, turn) for number, turn in enumerate(result, 1) if turn.speaker == speaker]
        kept, rows = _trimmed(np.array([turn[:2] for _, turn in numbered]), others, pad, skip_overlap)
        parts = np.split(kept, rows.searchsorted(np.arange(1, len(numbered))))
        for (number, turn), part in zip(numbered, parts, strict=True):
            found[f"{number:0{max(len(str(len(result))), 4)}d}_{names[speaker]}_{turn.start:.2f}s"] = union(
                part
            )
    return {name: own for name, own in sorted(found.items()) if len(own) or by == "track"}


def _trimmed(
    spans: np.ndarray, others: np.ndarray, pad: float, skip_overlap: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The spans with a margin that stops where the `others` speak, and the row that each came from."""
    # Even places begin a stretch in which no other speaks, and odd ones end it.
    edges = np.r_[0.0, others.ravel(), np.inf]
    starts, ends = spans.T
    before, after = edges[1:].searchsorted(starts), edges[1:].searchsorted(ends, "right")
    starts = np.where(before % 2, starts, np.maximum(starts - pad, edges[before]))
    ends = np.where(after % 2, ends, np.minimum(ends + pad, edges[after + 1]))
    allowed = union(edges.reshape(-1, 2) if skip_overlap else [0, np.inf])
    return intersection(np.column_stack([starts, ends]), allowed)


def file_names(speakers: Iterable[str]) -> dict[str, str]:
    """A name for each that every system takes as one plain file, and that no other has in any letter case."""
    names, taken = {}, set()
    for speaker in speakers:
        plain = unicodedata.normalize("NFC", one_line(speaker))
        # Marks that reverse the text's direction could disguise the suffix.
        plain = re.sub(r'[<>:"/\\|?*\u202a-\u202e\u2066-\u2069]|^[.~-]', "_", plain)
        plain = plain.encode(errors="replace")[:_NAME_BYTES].decode(errors="ignore").rstrip(". ")
        name = plain = "_" * bool(_DEVICE.match(plain)) + plain
        count = 1
        while name.casefold() in taken:
            name = f"{plain}_{(count := count + 1)}"
        taken.add(name.casefold())
        names[speaker] = name
    return names
