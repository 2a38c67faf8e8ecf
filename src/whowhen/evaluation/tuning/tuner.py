"""What every way of tuning shares: the data, the objective, and the check on held-out recordings."""

import logging
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from whowhen.corpus import Corpus, CorpusLike, Recording, load_corpus
from whowhen.diarizer import ConfigLike, Diarizer
from whowhen.errors import InputError, UsageError
from whowhen.evaluation.metrics import STRICT, Protocol
from whowhen.evaluation.scores import REPORT_VERSION, protocol_record
from whowhen.evaluation.tally import Difference, Tally, paired_difference
from whowhen.evaluation.tuning.runner import Journal, Runner
from whowhen.files import replacing, sha256_of, write_atomically
from whowhen.options import Options, flatten
from whowhen.options.config import Config, write_config

Changes = Mapping[str, Any]
"""New values of options, by key."""
MIN_GAIN = 1e-6
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Condition:
    """One setting in which the options must do well. Without corpora of its own, it takes the tuner's."""

    name: str
    changes: Changes = field(default_factory=dict)
    development: CorpusLike | None = None
    held_out: CorpusLike | None = None


@dataclass(frozen=True)
class Trial:
    """Some changes, and the DER that they give in each condition."""

    changes: Changes
    development: Mapping[str, float]
    held_out: Mapping[str, float] | None = None

    @property
    def der(self) -> float:
        """The objective: the mean over the conditions, on development data."""
        return fmean(self.development.values())

    @property
    def held_out_der(self) -> float | None:
        return fmean(self.held_out.values()) if self.held_out else None

    def beats(self, other: "Trial") -> bool:
        return self.der < other.der - MIN_GAIN

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {"der": self.der, "held_out_der": self.held_out_der}


@dataclass(frozen=True)
class Tuned:
    config: Config
    """For `Diarizer`: the starting options with the `chosen` changes."""
    before: Trial
    after: Trial
    """The best trial on development data, or one with a refitted counting model that was kept."""
    difference: Difference | None
    """After less before, pooled over the held-out recordings."""
    protocol: Mapping[str, Any]
    problems: tuple[str, ...]
    held_out_recordings: tuple[str, ...] = ()

    @property
    def chosen(self) -> Changes:
        return _chosen(self.before, self.after)

    @property
    def verdict(self) -> str:
        before, after = self.before.held_out_der, self.after.held_out_der
        if not self.after.changes:
            return "Nothing that was tried beat the starting options, so nothing improved."
        if before is None or after is None or self.difference is None:
            return "There was no held-out data, so the gain may not carry over to other recordings."
        figures = f"DER {before:.2f}% before, {after:.2f}% after"
        if not self.chosen:
            return f"Held-out data did not improve ({figures}), so the starting options are kept."
        return f"Held-out data improved ({figures}). The gain: {self.difference.verdict}."

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a TOML file for `--config`. The verdict heads it, and so goes wherever it does."""
        with replacing(Path(path)) as temporary:
            write_config(temporary, self.config)
            temporary.write_bytes(f"# {self.verdict}\n".encode() + temporary.read_bytes())

    def as_dict(self) -> dict[str, Any]:
        return {
            "version": REPORT_VERSION,
            "protocol": self.protocol,
            "before": self.before.as_dict(),
            "after": self.after.as_dict(),
            "chosen": self.chosen,
            "difference": self.difference and self.difference.as_dict(),
            "verdict": self.verdict,
            "held_out_recordings": list(self.held_out_recordings),
            "problems": list(self.problems),
        }


def _chosen(before: Trial, after: Trial) -> Changes:
    """The best trial's changes, unless held-out data shows that their gain does not carry over."""
    if before.held_out_der is None or after.held_out_der is None:
        return after.changes
    return after.changes if after.held_out_der <= before.held_out_der - MIN_GAIN else {}


class Tuner:
    """Scores changes to the options in `config`. A condition's changes come first, and a trial's on top.

    `held_out` is a corpus that only checks the best trial, or the share of `development` to set aside.
    `uem` limits every corpus to its regions. `reference_speech` and `reference_count` give the engine each
    recording's true speech regions and number of speakers.
    `counting` is a JSON file for a refitted counting model, written only if held-out data improves with it.
    `journal` is a file that lets a later run resume. `progress` gets the share done and a caption.
    """

    def __init__(
        self,
        development: CorpusLike | None = None,
        held_out: CorpusLike | float | None = None,
        *,
        config: ConfigLike | None = None,
        conditions: Sequence[Condition] = (),
        protocol: Protocol = STRICT,
        uem: str | os.PathLike[str] | None = None,
        reference_speech: bool = False,
        reference_count: bool = False,
        counting: str | os.PathLike[str] | None = None,
        journal: str | os.PathLike[str] | None = None,
        progress: Callable[[float, str], object] | None = None,
    ) -> None:
        self.options = Diarizer(config).options
        self.journal = Journal(Path(journal) if journal else None)
        # With the count given, the counting model has nothing to decide.
        self._counting = Path(counting) if counting and not reference_count else None
        self._conditions = tuple(conditions) or (Condition("DER"),)
        if len({condition.name for condition in self._conditions}) < len(self._conditions):
            raise UsageError("two conditions have the same name")
        load: Callable[..., Corpus] = cache(lambda source: load_corpus(source, uem).with_audio())
        self._sets = [
            _sets(load, condition.development or development, condition.held_out or held_out)
            for condition in self._conditions
        ]
        if len({kept_out is None for _, kept_out in self._sets}) > 1:
            raise UsageError("either every condition needs held-out data, or none")
        self._protocol = protocol
        self._hints = {"reference_speech": reference_speech, "reference_count": reference_count}
        self._progress, self._share = progress or (lambda share, caption: None), 0.0
        self._runner = Runner(protocol, reference_speech, self.journal, self._show, reference_count)

    def check(self, changes: Changes) -> dict[str, Any]:
        """The changes with each value in its option's own type. Wrong ones raise before any work."""
        values = self.options.changed(changes).flat()
        return {key: values[key] for key in flatten(changes)}

    def advance(self, share: float) -> None:
        self._share = share

    def trial(self, changes: Changes, with_held_out: bool = False) -> Trial:
        changes = self.check(changes)
        self._show(
            ", ".join(f"{key}={value}" for key, value in changes.items())[-60:] or "the starting options"
        )
        held_out = self._rates(changes, held_out=True) if with_held_out else None
        return Trial(changes, self._rates(changes, held_out=False), held_out or None)

    def conclude(self, best: Trial) -> Tuned:
        """Take the best trial if it beats the starting options, also on any held-out data."""
        before = self.trial({}, with_held_out=True)
        after = self.trial(best.changes, with_held_out=True) if best.beats(before) else before
        old = self._held_out_tallies(before.changes)
        if self._counting and old:
            after = self._with_counting(after if _chosen(before, after) else before, self._counting) or after
        new = self._held_out_tallies(after.changes)
        corpora = [corpus for pair in self._sets for corpus in pair if corpus]
        everything = Corpus(
            tuple(dict.fromkeys(recording for corpus in corpora for recording in corpus)),
            "; ".join(dict.fromkeys(corpus.source for corpus in corpora)),
        )
        protocol = protocol_record(self._protocol, everything) | self._hints
        problems = (*dict.fromkeys(p for corpus in corpora for p in corpus.problems), *self._runner.problems)
        difference = paired_difference(new, old) if new else None
        kept_out = tuple(dict.fromkeys(r.name for _, corpus in self._sets for r in corpus or ()))
        config = self._config(_chosen(before, after))
        return Tuned(config, before, after, difference, protocol, problems, kept_out)

    def _with_counting(self, base: Trial, path: Path) -> Trial | None:
        """Add a counting model that is refitted on development data, unless held-out data is no better."""
        options = (self._options(condition, base.changes) for condition in self._conditions)
        corpora = zip((development for development, _ in self._sets), options, strict=True)
        # An earlier run's config may still need the file at `path`.
        with TemporaryDirectory() as folder:
            if not (changes := self._runner.refit_counting(corpora, tried := Path(folder, path.name))):
                return None
            trial = self.trial({**base.changes, **changes}, with_held_out=True)
            figures = f"held-out DER {base.held_out_der:.2f}% without it, {trial.held_out_der:.2f}% with it"
            kept = bool(_chosen(base, trial))
            _log.info("the refitted counting model is %s: %s", "kept" if kept else "left out", figures)
            if not kept:
                return None
            write_atomically(path, tried.read_bytes())
        self.journal.add_written(sha256_of(path))
        self._runner.reload_models()
        return replace(trial, changes={**trial.changes, "neural.counting": str(path)})

    def _show(self, caption: str) -> None:
        self._progress(self._share, caption)

    def _options(self, condition: Condition, changes: Changes) -> Options:
        return self.options.changed(flatten(condition.changes) | dict(changes))

    def _tallies(self, changes: Changes, held_out: bool) -> dict[str, list[Tally]]:
        return {
            condition.name: self._runner.tallies(corpus, self._options(condition, changes))
            for condition, sets in zip(self._conditions, self._sets, strict=True)
            if (corpus := sets[held_out])
        }

    def _held_out_tallies(self, changes: Changes) -> list[Tally]:
        """One for each recording: in several conditions, it is still only one piece of evidence."""
        by_condition = self._tallies(changes, held_out=True)
        summed: dict[Recording, Tally] = defaultdict(Tally)
        for condition, (_, corpus) in zip(self._conditions, self._sets, strict=True):
            for recording, tally in zip(corpus or (), by_condition.get(condition.name, ()), strict=True):
                summed[recording] += tally
        return list(summed.values())

    def _rates(self, changes: Changes, held_out: bool) -> dict[str, float]:
        totals = {name: sum(tallies, Tally()) for name, tallies in self._tallies(changes, held_out).items()}
        if not all(total.scored_seconds for total in totals.values()):
            raise InputError(f"the {'held-out' if held_out else 'development'} data has no speech to score")
        return {name: total.der or 0.0 for name, total in totals.items()}

    def _config(self, changes: Changes) -> Config:
        """Only what all conditions share goes in, and nothing about this machine."""
        each = [self._options(condition, changes) for condition in self._conditions]
        shared = {
            key: value for key, value in each[0].flat().items() if all(o.flat()[key] == value for o in each)
        }
        options = self.options.changed(shared)
        models = self._runner.diarizer(options).models
        if options.voice_model == "auto" and "voice" in models:
            options = options.changed({"voice_model": models["voice"].name})
        portable = options.changed({"threads": None, "device": "auto"})
        return Config(portable, {role: model.sha256 for role, model in models.items()})


def _sets(
    load: Callable[[CorpusLike], Corpus], development: CorpusLike | None, held_out: CorpusLike | float | None
) -> tuple[Corpus, Corpus | None]:
    if development is None:
        raise UsageError("tuning needs a development corpus")
    if held_out is None or isinstance(held_out, int | float):
        return split(load(development), held_out or 0.0)
    tuned_on, kept_out = load(development), load(held_out)
    tuned_audio = {recording.audio.resolve() for recording in tuned_on if recording.audio}
    if both := [r.audio for r in kept_out if r.audio and r.audio.resolve() in tuned_audio]:
        raise UsageError(f"{both[0]}: is in both the development and the held-out data")
    return tuned_on, kept_out


def split(corpus: Corpus, share: float) -> tuple[Corpus, Corpus | None]:
    """Set a share of the recordings aside, spread over the domains. The same names give the same split."""
    if not 0 <= share < 1:
        raise UsageError(f"the held-out share must be from 0 to under 1, not {share}")
    order = sorted(
        corpus, key=lambda recording: (recording.domain, zlib.crc32(ascii(recording.name).encode()))
    )
    aside = {recording for n, recording in enumerate(order) if int((n + 1) * share) > int(n * share)}
    if not aside:
        return corpus, None

    def part(is_aside: bool, role: str) -> Corpus:
        recordings = tuple(recording for recording in corpus if (recording in aside) == is_aside)
        return replace(corpus, recordings=recordings, source=f"{corpus.source} ({len(recordings)} {role})")

    return part(False, "to tune on"), part(True, "held out")
