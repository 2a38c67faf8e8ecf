"""The driver's options and models, sent so that every node gives its results and needs no download."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from whowhen.checksums import checksum_of, digest
from whowhen.diarizer import Diarizer
from whowhen.files import write_atomically
from whowhen.models import store
from whowhen.options import Options, declarations
from whowhen.options.declare import names_file
from whowhen.turns import ModelId
from whowhen.version import VERSION


class SentFile(NamedTuple):
    sha256: str
    content: Any
    """A reference in Ray's object store."""


class Shipment(NamedTuple):
    version: str
    options: dict[str, Any]
    recorded: dict[str, Any]
    """The options as results show them, with `auto` not yet settled."""
    models: dict[str, ModelId]
    files: dict[str, SentFile]
    """By their place in the node's cache."""
    places: dict[str, str]
    """Where in that cache each option that names a file or folder points."""

    @classmethod
    def of(cls, diarizer: Diarizer, threads: int, put: Callable[[bytes], Any]) -> "Shipment":
        options, models = diarizer.options.flat() | {"threads": threads}, dict(diarizer.models)
        names = {model.name for model in models.values()}
        if options["voice_model"] == "auto":
            options["voice_model"] = next((own for own in ("campplus", "compact") if own in names), "auto")
        paths = {own.file: store.obtain(own) for own in store.PINNED.values() if own.name in names}
        places = {}
        for key, path in _named_paths(diarizer.options).items():
            files = [path] if path.is_file() else [path / name for name in sorted(names)]
            files = [file for file in files if file.is_file()]
            folder = f"sent/{digest([checksum_of(file) for file in files])[:16]}"
            paths |= {f"{folder}/{file.name}": file for file in files}
            places[key] = f"{folder}/{path.name}" if path.is_file() else folder
        sent = {place: SentFile(checksum_of(path), put(path.read_bytes())) for place, path in paths.items()}
        return cls(VERSION, options, diarizer.options.for_record(), models, sent, places)

    def unpacked(self, get: Callable[[Any], bytes]) -> Options:
        """On a node: fetch the files that it lacks, and give options that point to them."""
        pinned = {own.file: own for own in store.PINNED.values()}
        for place, file in self.files.items():
            path = store.cache_folder() / place
            if not (place in pinned and store.locate(pinned[place])) and checksum_of(path) != file.sha256:
                write_atomically(path, get(file.content))
        moved = {key: store.cache_folder() / place for key, place in self.places.items()}
        return Options().changed(self.options | moved)


def _named_paths(options: Options) -> Mapping[str, Path]:
    values = options.flat()
    paths = {key: Path(values[key]) for key, field in declarations() if names_file(field, values[key])}
    # With no folder named, its stages come from the driver's current one.
    return {"modular.models": Path(), **paths} if options.engine == "modular" else paths
