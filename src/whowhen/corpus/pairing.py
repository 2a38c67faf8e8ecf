"""Finding audio, label and UEM files, and telling which of them belong to the same recording."""

import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from whowhen.corpus.recording import Corpus, Recording
from whowhen.errors import InputError
from whowhen.formats import LABEL_FORMATS, TIER_SUFFIXES, read_all, split_tiers
from whowhen.formats.rttm import parse_uem
from whowhen.formats.text import read_bytes, some_of, token
from whowhen.turns import Diarization

# Folders that sort files by kind, as many corpora do. They are no part of a recording's name.
_BY_KIND = {"audio", "wav", "flac", "mp3", "rttm", "uem", "label", "reference", "textgrid", "annotation"}
# Notes, transcripts and tables of metadata have these suffixes too.
_GENERAL_SUFFIXES = {".json", ".csv", ".tsv", ".txt"}
# Suffixes that only transcripts have, from the best times and speakers to the worst.
_TRANSCRIPT_SUFFIXES = (
    *(".transcript.json", ".seglst.json", ".stm", ".diarized.json", ".words.tsv", ".transcript.csv"),
    *(".transcript.textgrid", ".transcript.eaf", ".vtt", ".srt", ".ctm"),
    *(".nvivo.txt", ".maxqda.txt", ".atlasti.txt"),
)
_PERHAPS_TRANSCRIPT = (".json", ".txt", ".docx", ".md", ".eaf", ".textgrid", ".csv", ".tsv")
_TRANSCRIPT_KEY = re.compile(rb'"(?:whowhen-transcript|segments|session_id)"')
_AUDACITY_LABEL = re.compile(rb'^[^\w\n]{0,9}[\d.,:]++"?[ \t]++"?[\d.]', re.MULTILINE)
_DOWNLOAD_NUMBER = re.compile(r" ?\(\d{1,3}\)$|[- ]\d{1,3}$")
_log = logging.getLogger(__name__)


class Entry(NamedTuple):
    """A name that a file goes by, with what it holds."""

    name: str
    labels: Diarization = Diarization(name="")
    path: Path | None = None


def from_folder(source: Path) -> Corpus:
    """Pair the audio, labels and UEMs under a folder, whose path may pick tiers. Subfolders are domains."""
    from whowhen.audio import media_files

    folder, tiers = split_tiers(source)
    # Of two copies of a recording, the larger has lost less.
    by_name = {_name_in(folder, path): path for path in sorted(media_files(folder), key=_size)}
    audio_files = [Entry(name, path=path) for name, path in sorted(by_name.items())]
    references, problems = entries_at(source, expected=by_name)
    regions = regions_at(folder)
    audio, uems = paired(references, audio_files), paired(references, regions)
    names = {entry.name for entry in references}
    recordings = []
    uses = Counter(entry.path for entry in references)
    for name, labels, file in references:
        audio_file, uem = audio.get(name), uems.get(name)
        # One label file at the top may serve the audio of every subfolder.
        if audio_file and audio_file.name not in names and "/" not in name:
            name = audio_file.name
        domain = name.partition("/")[0] if "/" in name else ""
        uem_spans = uem.labels.speech() if uem else None
        whole_file = file if uses[file] == 1 and not tiers else None
        recordings.append(
            Recording(name, labels, audio_file and audio_file.path, uem_spans, domain, whole_file)
        )
    unpaired = by_name.keys() - {audio_file.name for audio_file in audio.values()}
    # A folder that is named after a recording holds the clips that `split` cut from it.
    if unlabelled := sorted(name for name in unpaired if name.rpartition("/")[0] not in names):
        _log.warning("%s: left out for lack of labels: %s", folder, some_of(unlabelled))
    return Corpus(tuple(sorted(recordings, key=lambda r: r.name)), str(source), tuple(problems))


def audio_beside(labels: Path) -> Path | None:
    """Return the largest audio file that has the same folder and stem as a label file, if there is one."""
    twins = [path for path in labels.parent.iterdir() if path.stem == labels.stem and path != labels]
    # Asked first, because loading the decoder takes longer than scoring.
    if all(path.suffix.lower() in (".rttm", ".uem") for path in twins):
        return None
    from whowhen.audio import MEDIA_SUFFIXES

    return max((path for path in twins if path.suffix.lower() in MEDIA_SUFFIXES), key=_size, default=None)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def files_under(folder: Path) -> list[Path]:
    """List the files in a folder and its subfolders, apart from hidden ones."""
    found = []
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found)


def _name_in(folder: Path, path: Path, stem: str | None = None) -> str:
    parts = [
        part for part in path.parent.relative_to(folder).parts if part.lower().rstrip("s") not in _BY_KIND
    ]
    return "/".join([*parts, stem or path.stem])


def entries_at(
    path: Path, expected: Collection[str] = (), suffixes: Iterable[str] = LABEL_FORMATS
) -> tuple[list[Entry], list[str]]:
    """Return the recordings in a label file or under a folder, and why any file there cannot be read.

    Where names are `expected`, a text file of another name need not be labels, and is skipped if it is not.
    """
    path, tiers = split_tiers(path)
    if not path.is_dir():
        return [Entry(name, labels, path) for name, labels in read_all(path, tiers).items()], []
    if tiers:
        suffixes = TIER_SUFFIXES
    rank = {suffix: place for place, suffix in enumerate(suffixes)}
    files = [file for file in files_under(path) if file.suffix.lower() in rank]
    # NAME.transcript.json and its like go with NAME's labels, and are no recordings of their own.
    bare = {file.with_suffix("") for file in files}
    files = [f for f in files if not (_transcript_suffix(f) and f.with_suffix("").with_suffix("") in bare)]
    labelled = {_spelling(file.stem) for file in files if file.suffix.lower() not in _GENERAL_SUFFIXES}
    stems = labelled | {_spelling(name.rpartition("/")[2]) for name in expected}
    entries: dict[str, Entry] = {}
    seen: dict[str, Path] = {}
    problems = []
    for file in sorted(files, key=lambda file: rank[file.suffix.lower()]):
        # Of one recording's files in several formats, the best is read, and the rest may be anything.
        if seen.setdefault(name := _name_in(path, file), file).suffix != file.suffix or (
            name in entries and file.suffix.lower() in _GENERAL_SUFFIXES
        ):
            continue
        if file.suffix == ".txt" and file.parent.name == "transcripts" and _spelling(file.stem) in labelled:
            continue
        optional = bool(stems) and _spelling(file.stem) not in stems
        try:
            recordings = read_all(file, tiers)
        except InputError as error:
            if optional:
                _log.info("not taken as labels: %s", error)
            else:
                problems.append(str(error))
            continue
        for inner_name, labels in recordings.items():
            entry = Entry(_name_in(path, file, inner_name) if len(recordings) > 1 else name, labels, file)
            if (labels or not optional) and (first := entries.setdefault(entry.name, entry)) is not entry:
                _log.warning("%s: skipping %s, which %s labels too", file, entry.name, first.path)
    kept = [entry for entry in entries.values() if entry.name in expected or not _is_a_copy(entry, entries)]
    return sorted(kept, key=lambda entry: entry.name), problems


def _is_a_copy(entry: Entry, names: Collection[str]) -> bool:
    """Whether it is a browser's numbered download of another recording's labels, such as `talk (1).json`."""
    original = _DOWNLOAD_NUMBER.sub("", entry.name)
    return (
        original != entry.name
        and original in names
        and _stem(Entry(original)) == [_spelling(entry.labels.name)]
    )


def _transcript_suffix(path: Path) -> str | None:
    name = path.name.lower()
    return next((suffix for suffix in _TRANSCRIPT_SUFFIXES if name.endswith(suffix) and name != suffix), None)


def is_transcript(path: Path) -> bool:
    """Tell whether a file holds words, and not the turns that label files have."""
    if _transcript_suffix(path) or (suffix := path.suffix.lower()) in (".docx", ".md"):
        return True
    if suffix not in (".json", ".txt") or not path.is_file():
        return False
    content = read_bytes(path)
    if suffix == ".json":
        return _TRANSCRIPT_KEY.search(content) is not None and b'"turns"' not in content[:100_000]
    return bool(content.strip()) and not _AUDACITY_LABEL.search(content)


def holds_only_transcripts(path: Path) -> bool:
    """Tell whether a file is a transcript, or a folder has transcripts and no labels."""
    if not os.path.isdir(path):
        return is_transcript(path)
    labels = (file for file in files_under(path) if file.suffix.lower() in LABEL_FORMATS)
    return all(map(is_transcript, labels)) and bool(transcript_files(path))


def transcript_files(folder: Path) -> dict[str, Path]:
    """Return the best transcript of each recording under a folder, by name.

    Files that may as well be notes or labels count only where the folder has no others.
    """
    files = [
        file for file in files_under(folder) if file.stem.lower() not in ("readme", "license", "licence")
    ]
    ends = {file: end for file in files if (end := _transcript_suffix(file))}
    if not ends:
        ends = {file: file.suffix.lower() for file in files if file.suffix.lower() in _PERHAPS_TRANSCRIPT}
        ends = {file: end for file, end in ends.items() if is_transcript(file)} or ends
    worst_first = sorted(
        ends, key=lambda file: -(*_TRANSCRIPT_SUFFIXES, *_PERHAPS_TRANSCRIPT).index(ends[file])
    )
    return {_name_in(folder, file, file.name[: -len(ends[file])]): file for file in worst_first}


def regions_at(path: Path) -> list[Entry]:
    """Return the UEMs in a file or under a folder. A broken one is an error, as any score would be wrong."""
    if not path.is_dir():
        return [Entry(name, regions, path) for name, regions in parse_uem(path).items()]
    entries, problems = entries_at(path, suffixes=[".uem"])
    if problems:
        raise InputError(problems[0])
    return entries


def paired(wanted: Sequence[Entry], offered: Sequence[Entry], lone_pair: bool = False) -> dict[str, Entry]:
    """Find the offered entry for each wanted name: by whole name, else by a unique stem or inner id.

    With `lone_pair`, one entry on each side belong together whatever they are called.
    """
    if lone_pair and len(wanted) == len(offered) == 1:
        return {wanted[0].name: offered[0]}
    free = dict(enumerate(offered))
    found: dict[str, Entry] = {}
    for aliases in (_exact_name, _whole_name, _stem, _stem_and_id):
        wanted_count = Counter(alias for entry in wanted for alias in aliases(entry))
        offered_count = Counter(alias for entry in offered for alias in aliases(entry))
        places = {alias: place for place, entry in free.items() for alias in aliases(entry)}
        for entry in wanted:
            for alias in aliases(entry):
                unique = wanted_count[alias] == offered_count[alias] == 1
                if entry.name not in found and unique and places.get(alias) in free:
                    found[entry.name] = free.pop(places[alias])
        if not free or len(found) == len(wanted):
            break
    return found


def _spelling(name: str) -> str:
    """RTTM has no spaces, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", token(name)).casefold()


def _exact_name(entry: Entry) -> list[str]:
    return [entry.name]


def _whole_name(entry: Entry) -> list[str]:
    return [_spelling(entry.name)]


def _stem(entry: Entry) -> list[str]:
    return [_spelling(entry.name.rpartition("/")[2])]


def _stem_and_id(entry: Entry) -> list[str]:
    return list(dict.fromkeys(_stem(entry) + ([_spelling(entry.labels.name)] if entry.labels.name else [])))
