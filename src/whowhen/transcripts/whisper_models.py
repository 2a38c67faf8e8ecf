"""From a Whisper model's name, repository or folder to a folder that CTranslate2 can load.

Run as a program, with a source and a target folder, it converts a model from Transformers' layout.
"""

import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import filelock

from whowhen.checksums import digest
from whowhen.errors import ModelError, UsageError, require_extra
from whowhen.formats.text import first_line
from whowhen.models.store import cache_folder, forbidding_downloads

_CONVERTED_FILES = ("model.bin", "tokenizer.json", "config.json")
# In order of preference. A repository may hold the same weights several times.
_WEIGHTS = (
    "model.bin",
    "model.safetensors",
    "model-*.safetensors",
    "pytorch_model.bin",
    "pytorch_model-*.bin",
)
_SETTINGS = ("*.json", "merges.txt")
_SIZE = re.compile(r"(tiny|base|small|medium)(\.en)?|large-v[23]|large-v3-turbo")
_SAME_SIZE = {"large": "large-v3", "turbo": "large-v3-turbo"}
_log = logging.getLogger(__name__)


def identity_of(model: str) -> list[Any]:
    """What tells one model from another. It holds no path, and loads nothing."""
    if weights := _weights_in(Path(model)):
        status = weights.stat()
        return [weights.parent.resolve().name, status.st_size, status.st_mtime_ns]
    return [model]


def obtain(model: str) -> Path:
    """The model's folder, downloaded and converted if need be. The network is asked only then."""
    require_extra("transcribe", "faster_whisper")
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")
    folder = _from_folder(model) if os.path.isdir(model) else _from_hub(model)
    # faster-whisper would fetch another model's in its place, which need not fit.
    if not (folder / "tokenizer.json").is_file():
        raise ModelError(f"{model}: holds no tokenizer.json; name the model that it was converted from")
    return folder


def _weights_in(folder: Path) -> Path | None:
    return next((path for pattern in _WEIGHTS for path in sorted(folder.glob(pattern))), None)


def _from_folder(model: str) -> Path:
    folder = Path(model)
    if (weights := _weights_in(folder)) is None:
        raise ModelError(f"{model}: holds no model.bin, model.safetensors or pytorch_model.bin")
    if weights.name == "model.bin":
        return folder
    return _converted(model, _place_of(digest(str(folder.resolve()), identity_of(model))), lambda: folder)


def _from_hub(model: str) -> Path:
    from faster_whisper import available_models, download_model

    is_size = model in available_models()
    if not is_size and not re.fullmatch(r"\w[\w.-]*/[\w.-]+", model):
        raise UsageError(
            f"{model}: is neither a folder nor one of {', '.join(available_models())}, "
            "nor a repository such as openai/whisper-small"
        )
    # A size has a ready conversion, and its makers' repository stands in where that cannot be had.
    size = _SAME_SIZE.get(model, model)
    repository = f"openai/whisper-{size}" if _SIZE.fullmatch(size) else model
    with suppress(OSError, ValueError):
        folder = Path(download_model(model, local_files_only=True))
        if all((folder / name).is_file() for name in _CONVERTED_FILES):
            return folder
    if (place := _place_of(repository)).is_dir():
        return place
    if variable := forbidding_downloads():
        raise ModelError(
            f"the Whisper model {model} is missing, and {variable} forbids downloads; name its folder"
        )
    _log.info("downloading the Whisper model %s from Hugging Face", model)
    if is_size:
        try:
            return Path(_ask_the_hub(download_model, model))
        except ModelError:
            if repository == model:
                raise
        _log.info("its ready conversion cannot be downloaded, so %s takes its place", repository)
    return _from_repository(repository, place)


def _from_repository(repository: str, place: Path) -> Path:
    from faster_whisper import download_model
    from faster_whisper.utils import disabled_tqdm
    from huggingface_hub import list_repo_files, snapshot_download

    files = [name for name in _ask_the_hub(list_repo_files, repository) if "/" not in name]
    weights = next(
        (pattern for pattern in _WEIGHTS if any(Path(name).match(pattern) for name in files)), None
    )
    if weights is None or not {"preprocessor_config.json", "model.bin"} & set(files):
        raise ModelError(f"{repository}: holds no Whisper model for Transformers or CTranslate2")
    if weights == "model.bin":
        return Path(_ask_the_hub(download_model, repository))
    # Only weights and settings are fetched, and none of a repository's code.
    wanted = [name for name in files if any(map(Path(name).match, (weights, *_SETTINGS)))]
    download = partial(snapshot_download, allow_patterns=wanted, tqdm_class=disabled_tqdm)
    return _converted(repository, place, lambda: Path(_ask_the_hub(download, repository)))


def _ask_the_hub(request: Callable[[str], Any], model: str) -> Any:
    try:
        return request(model)
    except Exception as error:
        # The hub's errors share no base across its releases.
        raise ModelError(f"the Whisper model {model} cannot be downloaded: {first_line(error)}") from None


def _place_of(name: str) -> Path:
    return cache_folder() / "whisper" / name.replace("/", "--")


def _converted(model: str, place: Path, source: Callable[[], Path]) -> Path:
    """Fill `place` unless it exists. It appears whole, and of two processes one waits for the other."""
    if place.is_dir():
        return place
    require_extra("convert", "transformers", "torch")
    part = place.with_name(f"{place.name}.part")
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(place.with_name(f"{place.name}.lock")):
            if place.is_dir():
                return place
            folder = source()
            _log.info("converting %s, which is needed only once", model)
            shutil.rmtree(part, ignore_errors=True)
            # In a process of its own, which takes torch's memory and threads with it when it ends.
            command = [sys.executable, "-P", __file__, str(folder), str(part)]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if done.returncode:
                shutil.rmtree(part, ignore_errors=True)
                cause = done.stdout.strip() or f"the converter ended with status {done.returncode}"
                raise ModelError(f"{model}: cannot be converted: {cause}")
            part.rename(place)
    except OSError as error:
        raise ModelError(f"{place}: cannot be written: {error.strerror}; set WHOWHEN_CACHE") from None
    return place


def _convert(source: str, target: str) -> None:
    from ctranslate2.converters import TransformersConverter
    from transformers import AutoConfig, AutoTokenizer

    if (kind := AutoConfig.from_pretrained(source, trust_remote_code=False).model_type) != "whisper":
        raise ValueError(f"it is a {kind} model, and no Whisper")
    converter = TransformersConverter(
        source, copy_files=["preprocessor_config.json"], trust_remote_code=False
    )
    converter.convert(target, quantization="int8")
    # Many fine-tunes have the tokenizer only in an older form.
    tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    tokenizer.backend_tokenizer.save(str(Path(target, "tokenizer.json")))


if __name__ == "__main__":
    try:
        _convert(*sys.argv[1:])
    except Exception as error:
        print(first_line(error))
        sys.exit(1)
