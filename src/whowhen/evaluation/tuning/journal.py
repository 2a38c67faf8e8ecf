"""The scores that tuning has worked out, kept on disk so that a run can resume.

Tuning is deterministic, so a new run retraces the old one's steps from here, at no cost, and then goes on.
"""

import json
from contextlib import suppress
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

from whowhen.errors import InputError
from whowhen.evaluation.tally import Detection, Tally

_HEADING = json.dumps({"format": "whowhen tuning journal", "version": 1})
_LONGEST_HEADING = 1000
_MOST_SECONDS = 1e12


class Journal:
    """Tallies by key, a line of JSON each. With no path, they last as long as the object."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self.tallies: dict[str, Tally] = {}
        self.written: set[str] = set()
        """The checksums of the configs and plots that came of these scores."""
        if path and path.exists():
            self._read(path)

    def _read(self, path: Path) -> None:
        try:
            with path.open("rb") as file:
                if (heading := file.readline(_LONGEST_HEADING)) and heading.strip() != _HEADING.encode():
                    raise InputError(f"{path}: is not a tuning journal that this whowhen can add to")
                for line in file:
                    # An interrupted run may have left half a line, whose score is then worked out again.
                    with suppress(ValueError, LookupError, TypeError, RecursionError):
                        self._take(json.loads(line))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None

    def add_tally(self, key: str, tally: Tally) -> None:
        self._add({"key": key, "tally": asdict(tally)})

    def add_written(self, checksum: str) -> None:
        self._add({"written": checksum})

    def _take(self, entry: dict[str, Any]) -> None:
        if "written" in entry:
            self.written.add(entry["written"])
        else:
            detections = {kind: Detection(**entry["tally"][kind]) for kind in ("speech", "overlap")}
            tally = Tally(**entry["tally"] | detections)
            *numbers, speech, overlap = astuple(tally)
            if all(abs(number) < _MOST_SECONDS for number in (*numbers, *speech, *overlap)):
                self.tallies[entry["key"]] = tally

    def _add(self, entry: dict[str, Any]) -> None:
        self._take(entry)
        if self._path:
            try:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with self._path.open("a", encoding="utf-8") as file:
                    file.write(f"{'' if file.tell() else _HEADING}\n{json.dumps(entry)}")
            except OSError as error:
                raise InputError(f"{self._path}: cannot be written: {error.strerror}") from None
