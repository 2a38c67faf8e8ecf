"""`whowhen score`, `stats`, `compare` and `benchmark`, which print a report as a table, JSON or CSV."""

import math
from collections.abc import Callable
from dataclasses import replace
from json import dumps
from pathlib import Path
from typing import Annotated, Any

import typer

from whowhen.cli.console import command, notice, output_flag, print_utf8, printable, progress_bar
from whowhen.cli.flags import AsJson
from whowhen.corpus import load_corpus
from whowhen.corpus.pairing import holds_only_transcripts, is_transcript
from whowhen.errors import UsageError, require_extra
from whowhen.evaluation import Protocol, describe, score_corpus
from whowhen.evaluation.catalogue import is_one_recording
from whowhen.evaluation.published import TEST_SETS, published_corpus
from whowhen.evaluation.talk_time import BRIDGE, talk_time
from whowhen.files import write_atomically
from whowhen.formats import TIER_SUFFIXES
from whowhen.formats.text import some_of
from whowhen.report import tables
from whowhen.report.tables import Report

# More recordings than this with one flag share a notice.
_NAMED = 5
CORPUS_HELP = "A folder of audio with labels, a label file, or database.yml:PROTOCOL.SUBSET."
CorpusArgument = Annotated[str, typer.Argument(metavar="CORPUS", help=CORPUS_HELP)]
Uem = Annotated[
    Path | None, typer.Option(metavar="PATH", help="Count only the regions in this UEM file or folder.")
]
Collar = Annotated[
    float,
    typer.Option(metavar="SECONDS", help="Leave this much unscored on each side of a reference boundary."),
]
SkipOverlap = Annotated[bool, typer.Option("--skip-overlap", help="Leave the reference's overlap unscored.")]
ReferenceCount = Annotated[
    bool, typer.Option("--reference-count", help="Take each recording's speaker count from its reference.")
]
ReferenceSpeech = Annotated[
    bool, typer.Option("--reference-speech", help="Take speech regions from the references.")
]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
KeptOutputs = Annotated[Path | None, output_flag("DIR", "Keep the RTTMs, a folder a system.")]


def printer(
    as_json: bool,
    wants_csv: bool,
    text: Callable[[Report], str],
    rows: Callable[[Report], list[dict[str, Any]]] = tables.csv_rows,
) -> Callable[[Report], int]:
    """Check the flags before any work. The function that comes back prints, and gives the exit status."""
    if as_json and wants_csv:
        raise UsageError("choose one of --json and --csv")

    def show(report: Report) -> int:
        if as_json:
            print(dumps(report, indent=2))
        else:
            content = tables.as_csv(rows(report)) if wants_csv else text(report)
            print_utf8("".join(f"{printable(line)}\n" for line in content.rstrip("\n").split("\n")))
        for scored in report.get("systems", [report]):
            system = f"{scored['name']}: " if "name" in scored else ""
            flagged: dict[str, list[str]] = {}
            for file in scored.get("files", ()):
                for flag in file["flags"]:
                    flagged.setdefault(flag, []).append(file["name"])
            for flag, names in flagged.items():
                for name in names if len(names) <= _NAMED else [f"each of {some_of(names, _NAMED)}"]:
                    notice(f"{system}{name}: {flag}")
        return int(bool(report["problems"]))

    return show


@command
def score(
    reference: Annotated[str, typer.Argument(metavar="REF", help=f"{CORPUS_HELP} Or transcripts.")],
    output: Annotated[
        Path, typer.Argument(metavar="HYP", help="A system's output: a label file, a transcript or a folder.")
    ],
    uem: Uem = None,
    collar: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="Leave this much unscored on each side of a reference boundary; for transcripts, how far "
            "tcpWER lets a word's time be off.  [default: 0; for transcripts 5]",
        ),
    ] = None,
    skip_overlap: SkipOverlap = False,
    words: Annotated[
        bool, typer.Option("--words", help="Score the transcripts, also where there are labels too.")
    ] = False,
    keep_fillers: Annotated[
        bool, typer.Option("--keep-fillers", help="Count um, uh and their like as words.")
    ] = False,
    json: AsJson = False,
    csv: AsCsv = False,
) -> int:
    """Score outputs against references: DER and its parts, JER, purity, coverage, counts and detection.

    For transcripts: WER, WDER, cpWER and tcpWER.
    """
    # Tables and tiers can be either, so there the output decides.
    may_hold_words = Path(reference).suffix.lower() in (".csv", ".tsv", *TIER_SUFFIXES)
    if (
        words
        or keep_fillers
        or holds_only_transcripts(Path(reference))
        or (may_hold_words and is_transcript(output))
    ):
        from whowhen.evaluation.words import COLLAR, score_words
        from whowhen.report.words import word_score_text

        if uem or skip_overlap:
            raise UsageError("--uem and --skip-overlap are for turns, and transcripts are scored whole")
        show, collar = printer(json, csv, word_score_text), COLLAR if collar is None else collar
        return show(score_words(reference, output, collar=collar, keep_fillers=keep_fillers).as_dict())
    show, protocol = printer(json, csv, tables.score_text), Protocol(collar or 0.0, skip_overlap)
    return show(score_corpus(load_corpus(reference, uem), output, protocol).as_dict())


@command
def stats(
    source: Annotated[
        str,
        typer.Argument(
            metavar="PATH", help="A recording, its result or transcript, a folder of results, or a corpus."
        ),
    ],
    only_talk_time: Annotated[
        bool,
        typer.Option("--talk-time", help="Leave out the corpus's figures. CSV then has a row a speaker."),
    ] = False,
    bridge: Annotated[
        float, typer.Option(metavar="SECONDS", help="A turn goes on across pauses of up to this length.")
    ] = BRIDGE,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the talk time, as PNG or SVG.")
    ] = None,
    uem: Uem = None,
    json: AsJson = False,
    csv: AsCsv = False,
) -> int:
    """Tell each speaker's talk time, share, turns, interruptions and words a minute.

    For labels and folders, also each recording's duration, speakers, speech share and overlap error: the
    lowest DER that a system can reach if it names one speaker at a time.
    """
    from whowhen.report.plot import check_plot
    from whowhen.report.talk_time import plot_talk_time, talk_time_rows, talk_time_text

    def both_tables(report: Report) -> str:
        return f"{tables.stats_text(report)}\n\n{talk_time_text(report)}"

    if plot:
        check_plot(plot.suffix[1:].lower())
    if only_talk_time or is_one_recording(source):
        show = printer(json, csv, talk_time_text, talk_time_rows)
        report = (times := talk_time(source, bridge=bridge, uem=uem)).as_dict()
    else:
        show, corpus = printer(json, csv, both_tables), load_corpus(source, uem)
        report = describe(corpus) | (times := talk_time(corpus, bridge=bridge)).as_dict()
        if csv:
            notice("this CSV has a row for each recording; with --talk-time, it has one for each speaker")
    status = show(report)
    if plot:
        plot_talk_time(times, plot)
        notice(f"wrote {plot}")
    return status


@command
def compare(
    corpus: CorpusArgument,
    specs: Annotated[list[str], typer.Argument(metavar="[NAME=]SYSTEM...", help="The systems, as above.")],
    html: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a report page.")] = None,
    output: KeptOutputs = None,
    price: Annotated[
        list[str] | None, typer.Option(metavar="NAME=PRICE", help="A system's price for an hour of audio.")
    ] = None,
    machine_price: Annotated[
        list[str] | None, typer.Option(metavar="NAME=PRICE", help="A system's price for an hour of running.")
    ] = None,
    threads: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="CPU threads for our engines.")
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", min=0, max=1e6, help="A command's limit for a recording."),
    ] = None,
    reference_count: ReferenceCount = False,
    reference_speech: ReferenceSpeech = False,
    uem: Uem = None,
    collar: Collar = 0.0,
    skip_overlap: SkipOverlap = False,
    json: AsJson = False,
    csv: AsCsv = False,
) -> int:
    """Run several systems on one corpus: errors, speed, cost, and whether they really differ.

    \b
    neural                                an engine
    neural:preset=fast,device=cuda        an engine with options
    tuned.toml                            a config
    pyannote:PIPELINE[,device=cuda]       an installed pyannote.audio pipeline
    'command:PROGRAM {audio} {rttm}'      any program that writes RTTM
    outputs/                              a folder or file of outputs
    """
    from whowhen.evaluation import comparison
    from whowhen.evaluation.systems import parse_system
    from whowhen.report.page import comparison_page

    show = printer(json, csv, tables.comparison_text, tables.comparison_rows)
    protocol = Protocol(collar, skip_overlap)
    if html:
        require_extra("report", "jinja2")
        if html.suffix.lower() not in (".html", ".htm"):
            raise UsageError(f"{html}: the report's name must end in .html")
    systems = [parse_system(spec, threads, timeout) for spec in specs]
    for_audio, for_machine = (_prices(texts, [s.name for s in systems]) for texts in (price, machine_price))
    systems = [
        replace(s, price_per_audio_hour=for_audio.get(s.name), price_per_machine_hour=for_machine.get(s.name))
        for s in systems
    ]
    with progress_bar() as progress:
        result = comparison.compare(
            load_corpus(corpus, uem),
            systems,
            protocol,
            output,
            progress,
            reference_count=reference_count,
            reference_speech=reference_speech,
        )
    status = show(result.as_dict())
    if html:
        write_atomically(html, comparison_page(result))
        notice(f"wrote {html}")
    return status


def _prices(texts: list[str] | None, names: list[str]) -> dict[str, float]:
    prices = {}
    for text in texts or ():
        name, _, amount = text.rpartition("=")
        try:
            prices[name] = float(amount)
        except ValueError:
            prices[name] = math.nan
        if name not in names or not 0 <= prices[name] < math.inf:
            raise UsageError(f"{text}: a price is NAME=NUMBER, where NAME is one of {', '.join(names)}")
    return prices


@command
def benchmark(
    test_set: Annotated[str, typer.Argument(metavar="|".join(TEST_SETS), help="The test set.")],
    audio: Annotated[Path, typer.Argument(metavar="AUDIO_DIR", help="Your copy of its recordings.")],
    labels: Annotated[Path, typer.Argument(metavar="LABELS_DIR", help="Your copy of its references.")],
    systems: Annotated[
        list[str] | None, typer.Argument(metavar="[SYSTEM]...", help="As for compare.  [default: neural]")
    ] = None,
    output: KeptOutputs = None,
    json: AsJson = False,
    csv: AsCsv = False,
) -> int:
    """Score on your copy of AMI or VoxConverse, under pyannote's published protocol.

    Nothing is given but the audio, there is no collar, and overlap is scored.
    """
    from whowhen.evaluation import comparison

    show = printer(json, csv, tables.comparison_text, tables.comparison_rows)
    corpus = published_corpus(test_set, audio, labels)
    with progress_bar() as progress:
        result = comparison.compare(corpus, systems or ["neural"], keep=output, progress=progress)
    return show(result.as_dict())
