"""ELAN's annotation documents (EAF 3.0)."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers.expat import ErrorString

from whowhen.errors import InputError
from whowhen.formats.text import end_of, line_error, read_bytes, seconds, span
from whowhen.formats.tiers import Tier, from_tiers
from whowhen.turns import Diarization

# Any number of annotations may read one slot.
_LONGEST_TIME = 100
_Times = dict[Element, tuple[float, float]]


class _Builder(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ValueError("has a DOCTYPE, which ELAN never writes and whose entities can grow without end")


def parse(path: Path, picks: Sequence[str] = ()) -> dict[str, Diarization]:
    """Read the file's one recording, on the clock of its media. `picks` names the tiers to use."""
    if (content := read_tiers(path)) is None:
        return {}
    tiers, notes = content
    labels = from_tiers(tiers, path, picks)
    return {path.stem: replace(labels, notes=(*labels.notes, *notes))}


def read_tiers(path: Path) -> tuple[list[Tier], list[str]] | None:
    """Return the file's tiers and any notes on their clock, or None if it is empty."""
    if not (content := read_bytes(path)).strip():
        return None
    try:
        document = ElementTree.fromstring(content, ElementTree.XMLParser(target=_Builder()))
        if document.tag != "ANNOTATION_DOCUMENT":
            raise ValueError("is not an ELAN document")
        origin, notes = _time_origin(document, path)
        times = _annotation_times(document)
        tiers = [_tier(tier, times, origin) for tier in document.findall("TIER")]
    except ElementTree.ParseError as error:
        raise line_error(path, error.position[0], f"is not valid XML: {ErrorString(error.code)}") from None
    except (ValueError, LookupError) as error:
        raise InputError(f"{path}: {error}") from None
    return tiers, notes


def _time_origin(document: Element, path: Path) -> tuple[float, list[str]]:
    """The second of the media at which the annotations' clock starts, and a note if the media differ.

    The media file that is named like the document counts first, then audio, and then the master.
    """
    media = []
    for descriptor in document.iter("MEDIA_DESCRIPTOR"):
        file = PureWindowsPath(unquote(descriptor.get("MEDIA_URL", "")))
        text = descriptor.get("TIME_ORIGIN", "").strip() or "0"
        origin = seconds(text.removeprefix("-"), "TIME_ORIGIN") / (-1000 if text[0] == "-" else 1000)
        rank = (file.stem != path.stem, not descriptor.get("MIME_TYPE", "").startswith("audio"))
        media.append((rank, origin, file.name))
    if not media:
        return 0.0, []
    _, origin, name = min(media, key=lambda entry: entry[0])
    if all(other == origin for _, other, _ in media):
        return origin, []
    return origin, [f"its media start at different times; the turns follow the clock of {name!r}"]


def _annotation_times(document: Element) -> _Times:
    """Each annotation's start and end in milliseconds."""
    slots, filled_slots, latest = {}, {}, "0"
    for slot in document.iter("TIME_SLOT"):
        if len(value := slot.get("TIME_VALUE", "")) > _LONGEST_TIME:
            raise ValueError(f"has a time of over {_LONGEST_TIME} characters")
        latest = value or latest
        slots[slot.get("TIME_SLOT_ID")], filled_slots[slot.get("TIME_SLOT_ID")] = value, latest
    times: _Times = {}
    for tier in document.findall("TIER"):
        # The parts of a subdivided annotation need no times of their own.
        dependent = bool(tier.get("PARENT_REF"))
        values = filled_slots if dependent else slots
        for annotation in tier.iter("ALIGNABLE_ANNOTATION"):
            start, end = (values.get(annotation.get(f"TIME_SLOT_REF{n}"), "") for n in (1, 2))
            try:
                times[annotation] = span(start, end)
            except ValueError as error:
                if not dependent:
                    raise ValueError(f"annotation {annotation.get('ANNOTATION_ID')}: {error}") from None
    children: dict[str | None, list[Element]] = {}
    for annotation in document.iter("REF_ANNOTATION"):
        children.setdefault(annotation.get("ANNOTATION_REF"), []).append(annotation)
    parents = list(times)
    while parents:
        parent = parents.pop()
        for child in children.pop(parent.get("ANNOTATION_ID"), ()):
            times[child] = times[parent]
            parents.append(child)
    return times


def _tier(tier: Element, times: _Times, origin: float) -> Tier:
    intervals = []
    for annotation in (*tier.iter("ALIGNABLE_ANNOTATION"), *tier.iter("REF_ANNOTATION")):
        if milliseconds := times.get(annotation):
            start, end = (end_of(origin, time / 1000) for time in milliseconds)
            # Unlike in Praat, an annotation with no text is still one that somebody made.
            if end > 0:
                intervals.append((max(start, 0.0), end, annotation.findtext("ANNOTATION_VALUE", "").strip()))
    participant = tier.get("PARTICIPANT", "").strip()
    return Tier(
        tier.get("TIER_ID", "").strip(),
        intervals,
        "" if participant.lower() in ("unknown", "unspecified") else participant,
        tier.get("LINGUISTIC_TYPE_REF", ""),
        bool(tier.get("PARENT_REF")),
    )
