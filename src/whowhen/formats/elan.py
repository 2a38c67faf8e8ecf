"""ELAN's annotation documents (EAF 3.0). Top-level tiers hold turns; dependent ones only annotate them."""

from pathlib import Path
from xml.etree import ElementTree
from xml.parsers.expat import ErrorString

from whowhen.errors import InputError
from whowhen.formats.text import line_error, read_bytes, span
from whowhen.formats.tiers import Tier, from_tiers
from whowhen.turns import Diarization

# Any number of annotations may read one slot.
_LONGEST_TIME = 100


class _Builder(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ValueError("has a DOCTYPE, which ELAN never writes and whose entities can grow without end")


def parse(path: Path) -> dict[str, Diarization]:
    if not (content := read_bytes(path)).strip():
        return {}
    try:
        document = ElementTree.fromstring(content, ElementTree.XMLParser(target=_Builder()))
        if document.tag != "ANNOTATION_DOCUMENT":
            raise ValueError("is not an ELAN document")
        times = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in document.iter("TIME_SLOT")}
        if any(len(time or "") > _LONGEST_TIME for time in times.values()):
            raise ValueError(f"has a time of over {_LONGEST_TIME} characters")
        tiers = [_tier(tier, times) for tier in document.findall("TIER") if not tier.get("PARENT_REF")]
    except ElementTree.ParseError as error:
        raise line_error(path, error.position[0], f"is not valid XML: {ErrorString(error.code)}") from None
    except (ValueError, LookupError) as error:
        raise InputError(f"{path}: {error}") from None
    return {path.stem: from_tiers(tiers, path)}


def _tier(tier: ElementTree.Element, times: dict[str | None, str | None]) -> Tier:
    name = tier.get("PARTICIPANT", "").strip() or tier.get("TIER_ID", "").strip()
    intervals = []
    for annotation in tier.iter("ALIGNABLE_ANNOTATION"):
        try:
            start, end = span(*(times.get(annotation.get(f"TIME_SLOT_REF{n}")) or "" for n in (1, 2)))
        except ValueError as error:
            raise ValueError(f"annotation {annotation.get('ANNOTATION_ID')}: {error}") from None
        # Unlike in Praat, an annotation with no text is still one that somebody made.
        intervals.append(
            (start / 1000, end / 1000, annotation.findtext("ANNOTATION_VALUE", "").strip() or name)
        )
    return Tier(name, intervals)
