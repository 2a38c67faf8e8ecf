"""Print docs/reference.md, from the library's signatures and docstrings."""

import ast
import inspect
import pkgutil
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import whowhen

HEAD = """# Library reference

`scripts/reference_page.py` makes this page from the docstrings. [The library](library.md) is the
introduction, and your editor shows the types. Each heading is a name in `whowhen` itself, and each table
lists names from its modules."""

# Each part has its names in `whowhen`, and then the names that are imported from their own modules.
PARTS = {
    "Diarizing": (
        "diarize Diarizer diarize_files Options ModularDiarizer LiveStream beamform serve WhowhenError",
        """audio.open_audio audio.encode.write_audio audio.microphones.MicrophoneFiles
        server.Server server.create_app""",
    ),
    "Results": (
        """Diarization Turn read write plot player_page view_files
        split_files lhotse_cuts talk_time plot_talk_time""",
        """formats.read_all formats.render report.plot.render_plot
        report.player.player_shell report.player.player_data
        evaluation.talk_time.TalkTime evaluation.talk_time.SpeakerTime""",
    ),
    "Known voices": (
        "KnownVoices list_people rename_voices undo_rename embed same_speaker",
        "voices.library.Library",
    ),
    "Transcripts": (
        "transcribe transcribe_files Transcript Recogniser attribute align",
        """transcripts.Word transcripts.load_words transcripts.parse_transcript transcripts.render
        transcripts.deepgram.deepgram_words""",
    ),
    "Scoring and tuning": (
        "score score_corpus score_words compare",
        """corpus.load_corpus corpus.Corpus corpus.Recording evaluation.Protocol evaluation.Tally
        evaluation.words.WordScores evaluation.words.WordTally
        evaluation.describe evaluation.metrics.Overlay evaluation.published.published_corpus
        evaluation.systems.System evaluation.systems.engine evaluation.systems.stored
        evaluation.systems.command evaluation.systems.pyannote report.page.comparison_page
        evaluation.tuning.Tuner evaluation.tuning.search evaluation.tuning.sweep evaluation.tuning.study
        evaluation.tuning.Candidate evaluation.tuning.Condition evaluation.tuning.read_plan
        report.tuning.plot_sweep report.tuning.tuning_text""",
    ),
    "Training": (
        "adapt synthesise train_voice train_speech train_overlap train_ivector train_plda train_scorer",
        """synthesis.mixer.mix_voices synthesis.voices.find_voices synthesis.sources.usable_voices
        synthesis.tts.speak synthesis.script.perform""",
    ),
}

# Members that only whowhen's other packages call.
INTERNAL = {
    *("cheaply_changed", "costly", "engine", "for_record", "identity"),
    *("link_recording", "matches", "recipe", "told_apart"),
}


def parameters(function: Any) -> str:
    """The names, and the defaults that are plain values. The types would treble the page."""
    shown: list[str] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if name in ("self", "cls"):
            continue
        if parameter.kind is parameter.KEYWORD_ONLY and not any(text.startswith("*") for text in shown):
            shown.append("*")
        plain = isinstance(parameter.default, str | int | float | tuple | None)
        default = parameter.default if plain or parameter.default is parameter.empty else ...
        text = str(parameter.replace(annotation=parameter.empty, default=default))
        shown.append(text.replace("=Ellipsis", "=..."))
    return f"({', '.join(shown)})"


def docstring(thing: Any) -> str:
    """Leave out an inherited docstring, and the one that Python makes up for a record."""
    text = inspect.cleandoc(thing.__doc__ or "")
    return "" if text.startswith(f"{thing.__name__}(") else text


def one_line(text: str) -> str:
    return " ".join(text.split())


def members(kind: type) -> Iterator[str]:
    """The fields and methods that have docstrings. Python keeps none for fields, so this reads the source."""
    (definition,) = ast.parse(inspect.getsource(kind)).body
    for node, following in pairwise([*definition.body, None]):
        match node, following:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                call = ""
            case ast.FunctionDef(name=name), _ if text := ast.get_docstring(node):
                member = getattr(kind, name)
                call = parameters(member) if callable(member) else ""
            case _:
                continue
        if name == "__call__" or not (name.startswith("_") or name in INTERNAL):
            yield f"- `{name}{call}`: {one_line(text)}"


def entry(name: str) -> str:
    thing = getattr(whowhen, name)
    parts = [f"### {name}"]
    if name == "Options":
        parts.append("Its fields are the [options](options.md).")
    elif name != "WhowhenError":
        parts.append(f"`{name}{parameters(thing)}`")
    parts.append(docstring(thing))
    if inspect.isclass(thing) and (listed := "\n".join(members(thing))):
        parts.append(listed)
    return "\n\n".join(filter(None, parts))


def row(path: str) -> str:
    thing = pkgutil.resolve_name("whowhen.{}:{}".format(*path.rsplit(".", 1)))
    summary = one_line(docstring(thing).partition("\n\n")[0]).replace("|", r"\|")
    return f"| `whowhen.{path}{parameters(thing)}` | {summary} |"


def main() -> None:
    placed = {name for names, _ in PARTS.values() for name in names.split()}
    if missing := set(whowhen.__all__) - placed - {"__version__"}:
        raise SystemExit(f"add these to PARTS: {', '.join(sorted(missing))}")
    print(HEAD)
    for title, (names, paths) in PARTS.items():
        print(f"\n## {title}")
        for name in names.split():
            print(f"\n{entry(name)}")
        print(f"\n### More for {title.lower()}\n\n| Name | Purpose |\n|---|---|")
        print(*map(row, paths.split()), sep="\n")


main()
