"""A PLDA back end, as `whowhen train plda` writes it."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from whowhen.algorithms.plda import Plda, Whitening
from whowhen.models.stage_file import StageFile, notes_text, packed_arrays
from whowhen.turns import ModelId


@dataclass(frozen=True, eq=False)
class PldaModel:
    whitening: Whitening
    plda: Plda
    slope: float = 1.0
    middle: float = 0.0
    """A ratio of `middle` is even odds on held-out speakers, and `slope` turns the excess into log-odds."""
    identity: ModelId = ModelId("plda", "")  # noqa: RUF009

    @classmethod
    def read(cls, path: Path, embedding: ModelId) -> "PldaModel":
        file = StageFile(path, "plda")
        with file.checked():
            arrays = file.arrays()
            file.check_embedding(embedding)
            whitening = Whitening(arrays.pop("centre"), arrays.pop("whitening"))
            slope, middle = float(file.notes["slope"]), float(file.notes["middle"])
            model = cls(whitening, Plda(**arrays), slope, middle, file.identity)
            if not np.isfinite(
                model.scores(whitening.mean + np.eye(2, len(whitening.mean), dtype="f"))
            ).all():
                raise ValueError("not finite")
        return model

    def packed(self, embedding: ModelId) -> bytes:
        notes = notes_text("plda", embedding=embedding, slope=self.slope, middle=self.middle)
        whitening = {"centre": self.whitening.mean, "whitening": self.whitening.matrix}
        return packed_arrays(notes, whitening | asdict(self.plda))

    def scores(self, vectors: np.ndarray, energy: float = 1.0) -> np.ndarray:
        """(n, n) log-odds, within the share `energy` of these vectors' variance."""
        whitened = self.whitening(vectors)
        return self.slope * (self.plda.narrowed(whitened, energy).scores(whitened) - self.middle)
