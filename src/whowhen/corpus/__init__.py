"""Labelled recordings: the one corpus type behind scoring, comparing, tuning and training."""

import logging
import os
import re
from dataclasses import replace
from pathlib import Path

from whowhen.corpus.pairing import Entry, audio_beside, entries_at, from_folder, paired, regions_at
from whowhen.corpus.recording import Corpus, Recording
from whowhen.errors import InputError
from whowhen.formats import split_tiers

__all__ = ["Corpus", "CorpusLike", "Recording", "load_corpus", "load_subsets"]

CorpusLike = Corpus | str | os.PathLike[str]
_DATABASE = re.compile(r"(.*\.ya?ml)(?::([^/\\]*))?", re.IGNORECASE)
_log = logging.getLogger(__name__)


def load_corpus(source: CorpusLike, uem: str | os.PathLike[str] | None = None) -> Corpus:
    """Load a folder, a label file, or a pyannote protocol's subset such as `database.yml:MyProtocol.test`.

    `uem` is a UEM file, or a folder of them, that replaces the corpus's own scored regions.
    """
    corpus = source if isinstance(source, Corpus) else _loaded(os.fspath(source))
    return corpus if uem is None else _with_regions(corpus, Path(uem))


def load_subsets(source: CorpusLike) -> dict[str, Corpus]:
    """Load those of `train`, `development` and `test` that a protocol has. Any other corpus is `train`.

    A folder that holds a `database.yml` stands for that file.
    """
    if not isinstance(source, Corpus):
        inner = Path(source, "database.yml")
        if database := _DATABASE.fullmatch(os.fspath(inner if os.path.exists(inner) else source)):
            from whowhen.corpus.database import subsets_of

            keys = subsets_of(Path(database[1]), database[2] or "")
            subsets = {key.rpartition(".")[2]: load_corpus(f"{database[1]}:{key}") for key in keys}
            return subsets if len(subsets) > 1 else {"train": subsets.popitem()[1]}
    return {"train": load_corpus(source)}


def _loaded(source: str) -> Corpus:
    if split_tiers(source)[0].is_dir():
        corpus = from_folder(Path(source))
    elif database := _DATABASE.fullmatch(source):
        from whowhen.corpus.database import from_database

        corpus = from_database(Path(database[1]), database[2] or "")
    else:
        corpus = _from_label_file(Path(source))
    for recording in corpus:
        for note in recording.reference.notes:
            _log.warning("%s: %s", recording.name, note)
    for problem in corpus.problems:
        _log.warning("%s", problem)
    if not corpus.recordings:
        advice = "" if corpus.problems else "; 'whowhen diarize DIR -o DIR' labels audio"
        raise InputError(f"{source}: holds no labelled recording that can be read{advice}")
    return corpus


def _from_label_file(path: Path) -> Corpus:
    entries, _ = entries_at(path)
    file, tiers = split_tiers(path)
    audio = audio_beside(file) if len(entries) == 1 else None
    labels = file if len(entries) == 1 and not tiers else None
    return Corpus(tuple(Recording(e.name, e.labels, audio, labels=labels) for e in entries), str(path))


def _with_regions(corpus: Corpus, path: Path) -> Corpus:
    regions = regions_at(path)
    found = paired([Entry(r.name, r.reference) for r in corpus], regions, lone_pair=path.is_file())
    if not found:
        raise InputError(f"{path}: names none of the recordings in {corpus.source}")
    recordings = []
    for recording in corpus:
        if recording.name in found:
            recordings.append(replace(recording, uem=found[recording.name].labels.speech()))
        else:
            _log.warning("%s: has no region for %s, so all of it is scored", path, recording.name)
            recordings.append(replace(recording, uem=None))
    return replace(corpus, recordings=tuple(recordings))
