"""Transcripts for other programs: Word, spreadsheets, annotation tools, qualitative analysis and scorers."""

import io
import json
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from itertools import count
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from whowhen.errors import require_extra
from whowhen.formats.csv import table
from whowhen.formats.text import distinct, one_line, token
from whowhen.formats.textgrid import render_tiers
from whowhen.formats.vtt import timestamp
from whowhen.transcripts.layout import Layout, paragraphs
from whowhen.transcripts.transcript import Segment, Transcript

_UNKNOWN = "unknown"
_NOT_IN_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
# In whole milliseconds.
_Interval = tuple[int, int, str]
_Utterances = list[tuple[_Interval, list[_Interval]]]


def docx(transcript: Transcript, layout: Layout) -> bytes:
    """A title, and a paragraph for each line. Times and names have styles, which change them all at once."""
    require_extra("docx", "docx")
    from docx import Document
    from docx.enum.style import WD_STYLE_TYPE
    from docx.oxml.ns import qn
    from docx.shared import RGBColor

    document = Document()
    about, title = document.core_properties, _xml_text(one_line(transcript.name))
    # The library's template has its maker as the author.
    about.author, about.comments, about.title = "", "", title[:255]
    about.created = about.modified = datetime.now(UTC)
    if transcript.language and re.fullmatch("[a-z]{2,3}", transcript.language):
        # Word would underline every word of another language than the template's.
        for language in document.styles.element.iter(qn("w:lang")):
            language.set(qn("w:val"), transcript.language)
    time, name = (document.styles.add_style(style, WD_STYLE_TYPE.CHARACTER) for style in ("Time", "Speaker"))
    time.font.color.rgb, name.font.bold = RGBColor(0x66, 0x66, 0x66), True
    document.add_heading(title)
    for line in paragraphs(transcript, layout):
        paragraph = document.add_paragraph()
        if stamp := layout.stamp(line.start, "hh:mm:ss"):
            paragraph.add_run(f"[{stamp}] ", time)
        if line.name:
            paragraph.add_run(_xml_text(f"{line.name}: "), name).bold = True
        paragraph.add_run(_xml_text(line.text))
    document.save(file := io.BytesIO())
    return file.getvalue()


def csv(transcript: Transcript, layout: Layout) -> str:
    """Excel needs the byte-order mark to read UTF-8."""
    rows = (
        (transcript.name, f"{start:.3f}", f"{end:.3f}", name or _UNKNOWN, text)
        for start, end, name, text in paragraphs(transcript, layout)
    )
    return "\ufeff" + table([("recording", "start", "end", "speaker", "text"), *rows])


def maxqda(transcript: Transcript, layout: Layout) -> str:
    """The layout of f4: MAXQDA codes a paragraph by the name at its start, and a time mark ends it."""
    lines = paragraphs(transcript, layout)
    return "".join(f"{line.named_text} #{_tenths(line.end).replace('.', '-')}#\n\n" for line in lines)


def nvivo(transcript: Transcript, layout: Layout) -> str:
    """Tab-delimited rows under headings, for NVivo's Import Rows."""
    return "Timespan\tSpeaker\tContent\n" + "".join(
        f"{_tenths(start)}-{_tenths(max(end, start + 0.1))}\t{name}\t{text}\n"
        for start, end, name, text in paragraphs(transcript, layout)
    )


def atlasti(transcript: Transcript, layout: Layout) -> str:
    lines = paragraphs(transcript, layout)
    return "".join(f"[{timestamp(int(line.start))[:-4]}] {line.named_text}\n\n" for line in lines)


def stm(transcript: Transcript, layout: Layout) -> str:
    """NIST's segment time marks, as in SCTK's infmts.htm."""
    names, rows = _names(transcript, token), []
    # A semicolon would open a comment.
    recording = re.sub("^;", "_", token(transcript.name))
    for start, end, speaker, text, _ in _in_time_order(transcript):
        # A first word in angle brackets would pass for the optional label.
        text = re.sub("^<", "<o> <", one_line(text))
        rows.append(f"{recording} 1 {names[speaker]} {start:.3f} {end:.3f} {text}\n")
    return "".join(rows)


def seglst(transcript: Transcript, layout: Layout) -> str:
    """The list of segments that meeteval reads."""
    segments = [
        {
            "session_id": transcript.name,
            "speaker": _UNKNOWN if speaker is None else speaker,
            "start_time": start,
            "end_time": end,
            "words": text,
        }
        for start, end, speaker, text, _ in _in_time_order(transcript)
    ]
    return json.dumps(segments, ensure_ascii=False, indent=2) + "\n"


def textgrid(transcript: Transcript, layout: Layout) -> str:
    """Each speaker has a tier of lines and one of words, named as the Montreal Forced Aligner does."""
    tiers = {}
    for name, utterances in _utterances(transcript).items():
        tiers[name] = [line for line, _ in utterances]
        tiers[_words_tier(name)] = [word for _, words in utterances for word in words]
    in_seconds = {name: [(a / 1000, b / 1000, text) for a, b, text in tier] for name, tier in tiers.items()}
    return render_tiers(in_seconds, transcript.duration or 0.0)


def eaf(transcript: Transcript, layout: Layout) -> str:
    """ELAN's EAF 3.0. Each speaker's tier of words is included in their tier of lines."""
    root = Element("ANNOTATION_DOCUMENT", AUTHOR="", DATE="1970-01-01T00:00:00Z", FORMAT="3.0", VERSION="3.0")
    root.set("xmlns:xsi", "http://www.w3.org/2001/XMLSchema-instance")
    root.set("xsi:noNamespaceSchemaLocation", "http://www.mpi.nl/tools/elan/EAFv3.0.xsd")
    SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    order, numbers = SubElement(root, "TIME_ORDER"), count(1)

    def add_tier(intervals: Iterable[_Interval], **attributes: str) -> None:
        tier = SubElement(root, "TIER", attributes)
        for start, end, text in intervals:
            number = next(numbers)
            annotation = SubElement(
                SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", ANNOTATION_ID=f"a{number}"
            )
            SubElement(annotation, "ANNOTATION_VALUE").text = text
            for side, time in enumerate((start, end), 1):
                slot = f"ts{2 * number + side - 2}"
                annotation.set(f"TIME_SLOT_REF{side}", slot)
                SubElement(order, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(time))

    for name, utterances in _utterances(transcript).items():
        lines, words = [line for line, _ in utterances], [word for _, words in utterances for word in words]
        add_tier(lines, TIER_ID=name, PARTICIPANT=name, LINGUISTIC_TYPE_REF="utterance")
        add_tier(
            words, TIER_ID=_words_tier(name), PARTICIPANT=name, LINGUISTIC_TYPE_REF="words", PARENT_REF=name
        )
    order[:] = sorted(order, key=lambda slot: int(slot.attrib["TIME_VALUE"]))
    SubElement(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID="utterance", TIME_ALIGNABLE="true")
    SubElement(
        root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID="words", TIME_ALIGNABLE="true", CONSTRAINTS="Included_In"
    )
    SubElement(root, "CONSTRAINT", STEREOTYPE="Included_In", DESCRIPTION="Within the parent, with gaps")
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{_xml_text(ElementTree.tostring(root, "unicode"))}\n'


def _utterances(transcript: Transcript) -> dict[str, _Utterances]:
    """Each speaker's lines with their words. On a tier, every interval has a length and overlaps no other."""
    names = _names(transcript, lambda name: one_line(name).replace(" - words", " words"))
    tiers: dict[str, _Utterances] = {name: [] for name in names.values()}
    for line in _in_time_order(transcript):
        tier, words = tiers[names[line.speaker]], []
        end = tier[-1][0][1] if tier else 0
        for word in line.words:
            start = max(round(word.start * 1000), end)
            words.append((start, end := max(round(word.end * 1000), start + 1), one_line(word.text)))
        tier.append(((words[0][0], end, one_line(line.text)), words))
    return tiers


def _words_tier(name: str) -> str:
    return f"{name} - words"


def _names(transcript: Transcript, spelled: Callable[[str], str]) -> dict[str | None, str]:
    names = distinct({speaker: spelled(speaker) for speaker in transcript.speakers})
    return {
        word.speaker: _UNKNOWN if word.speaker is None else names[word.speaker] for word in transcript.words
    }


def _in_time_order(transcript: Transcript) -> list[Segment]:
    return sorted(transcript.lines, key=lambda line: line.start)


def _tenths(seconds: float) -> str:
    return timestamp(round(seconds, 1))[:-2]


def _xml_text(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)
