"""whisper-tiny for tests and benchmarks, converted once from its makers' weights."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

import filelock

FOLDER = Path(__file__).parents[1] / ".test_cache" / "whisper-tiny"


def obtain_whisper():
    FOLDER.parent.mkdir(exist_ok=True)
    with filelock.FileLock(FOLDER.with_suffix(".lock")):
        if not FOLDER.is_dir():
            shutil.rmtree(part := FOLDER.with_suffix(".part"), ignore_errors=True)
            converter = Path(sysconfig.get_path("scripts"), "ct2-transformers-converter")
            model = "--model openai/whisper-tiny --quantization int8"
            files = "--copy_files tokenizer.json preprocessor_config.json --output_dir"
            subprocess.run([converter, *model.split(), *files.split(), part], check=True)
            part.rename(FOLDER)
    return FOLDER
