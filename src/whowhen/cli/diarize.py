"""`whowhen diarize`."""

import os
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from whowhen.audio import Audio, open_audio
from whowhen.batch import Outcome, diarize_files
from whowhen.batch.companions import EDITS_SUFFIX, SpeechLabels, edits_path
from whowhen.batch.jobs import HIDDEN, Job, plan, plot_format, with_plots
from whowhen.batch.outputs import Outputs
from whowhen.batch.record import entry_of, write_recorded
from whowhen.batch.renaming import rename_voices, undo_rename, update_linked_files
from whowhen.batch.results import Results, check_rename, speakers_to_rename
from whowhen.batch.runner import summary
from whowhen.cli.console import command, notice, output_flag, print_utf8, progress_bar, turn_table
from whowhen.cli.flags import Mics, Rename, parse_renames, pop_config, with_diarizer_flags
from whowhen.cli.recordings import check_one_output, report, sources_of
from whowhen.diarizer import Diarizer
from whowhen.errors import InputError, UsageError
from whowhen.formats import LABEL_FORMATS, SUFFIXES, check_formats, render
from whowhen.report.plot import check_plot, render_plot

EXAMPLE = Path(__file__).parents[1] / "example" / "conversation.opus"
# With those that people may try, so that they get a message and are not taken for audio.
_PICTURES = ("png", "svg", "pdf", "jpg", "jpeg", "gif", "webp", "eps")


class _OptionalPlotValue(TyperCommand):
    """Typer has no flag whose value is optional, and `--plot` may stand alone."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        filled = [
            "--plot=png" if word == "--plot" and plot_format(following) not in _PICTURES else word
            for word, following in zip(args, [*args[1:], ""], strict=False)
        ]
        return super().parse_args(ctx, filled)


@partial(command, parser=_OptionalPlotValue)
@with_diarizer_flags
def diarize(
    audio: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="AUDIO_OR_DIR...", help="Audio or video files, folders of them, or - for stdin."
        ),
    ] = None,
    output: Annotated[
        Path | None, output_flag("DIR", "Write DIR/<name>.<format>, in place of printing.")
    ] = None,
    format_names: Annotated[
        str | None, typer.Option("--format", metavar=",".join(SUFFIXES), help="One or more.  [default: rttm]")
    ] = None,
    plot: Annotated[
        str | None, typer.Option(metavar="[png|svg|FILE]", help="Draw a timeline too; alone, as <name>.png.")
    ] = None,
    renames: Rename = None,
    undo: Annotated[
        bool,
        typer.Option("--undo-rename", help="Take back the latest --rename in --known DIR, and any merge."),
    ] = False,
    speech: Annotated[
        Path | None,
        typer.Option(metavar="RTTM", help="Take the speech regions from this label file or folder."),
    ] = None,
    mics: Mics = False,
    voices: Annotated[
        bool, typer.Option("--voices", help="Put each speaker's embedding in the JSON.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Redo finished files, and replace those that you wrote or edited.")
    ] = False,
    ray: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Spread the batch over the Ray cluster at HOST:PORT, or auto."),
    ] = None,
    example: Annotated[bool, typer.Option("--example", help="Diarize the bundled conversation.")] = False,
    **flags: Any,
) -> int:
    """Tell who spoke when in audio or video.

    With --known DIR and no audio, --rename changes a name in that library, and in every result.
    """
    config, known, rename = pop_config(flags), flags["known"], parse_renames(renames)
    paths = [*(audio or ()), *[EXAMPLE] * example]
    formats = format_names.lower().replace(",", " ").split() if format_names else None
    check_formats(formats or ())
    output = None if str(output) == "-" else output
    if undo:
        if paths or renames or known is None:
            raise UsageError("--undo-rename takes only the library: --known DIR --undo-rename")
        return _report_renaming(undo_rename(known))
    if rename and not paths:
        if known is None:
            raise UsageError("--rename needs a recording, or else a library: --known DIR --rename OLD=NEW")
        return _report_renaming(rename_voices(known, rename))
    if not paths:
        raise UsageError("name an audio file, or try --example")
    if voices and "json" not in (formats or [output.suffix[1:].lower() if output else ""]):
        raise UsageError("only JSON holds embeddings; add --format json")
    if output is None:
        check_one_output(paths, mics, formats or (), "results")
    if output is None and ray is not None:
        raise UsageError("--ray runs a batch, which needs a folder for its results: add -o DIR")
    diarizer = Diarizer(config, **flags)
    sources = sources_of(paths, mics, config.options.track)
    if output is None:
        return _print(
            sources[0], diarizer, speech, formats[0] if formats else None, voices, plot, force, rename
        )
    began, jobs = time.perf_counter(), plan(sources, output, formats)
    check_rename(rename, jobs)
    if diarizer.link:
        _take_in_edits(output)
    with progress_bar() as show:
        outcomes = diarize_files(
            sources,
            output,
            diarizer,
            formats=formats,
            speech=speech,
            voices=voices,
            force=force,
            plot=plot,
            ray=ray,
            progress=lambda share: show(share, "diarizing"),
            on_outcome=report,
        )
    for number, job in enumerate(with_plots(jobs, plot) if plot else jobs):
        if outcomes[number].error is None:
            outcomes[number] = _with_edits(job, diarizer, rename, outcomes[number])
    if len(outcomes) > 1 or outcomes[0].skipped or ray:
        notice(summary(outcomes, time.perf_counter() - began))
    return 0 if all(outcome.ok for outcome in outcomes) else 1


def _take_in_edits(output: Path) -> None:
    """A library learns names from the results of all its recordings, so these must have the latest edits."""
    from whowhen.transcripts.edits import edited_in

    for path in sorted(output.glob(f"**/{HIDDEN}/*{EDITS_SUFFIX}")):
        try:
            edited_in(path.parents[1], path.stem, save=True)
        except InputError as error:
            notice(str(error))


def _with_edits(job: Job, diarizer: Diarizer, rename: dict[str, str], outcome: Outcome) -> Outcome:
    """Give the files that were just written or skipped the names and speakers that people chose."""
    kept = edits_path(job.output_folder or Path(), job.place)
    if not (rename or os.path.exists(kept)):
        return outcome
    from whowhen.transcripts.edits import Edits
    from whowhen.transcripts.words import stored_words

    pictures = {name: path for name, path in job.targets.items() if name not in SUFFIXES}
    readable = [path for path in job.targets.values() if path.suffix.lower() in LABEL_FORMATS]
    try:
        results, audio = Results([job], diarizer, rename=rename), job.open(diarizer.options.track)
        if (found := results.existing(job, audio, job.home_folders)) is None:
            # A partial result is not reused unless it is named.
            results = Results([job], diarizer, given=readable[0] if readable else None, rename=rename)
            found = results.of(job, audio, lambda share: None)
        edits = Edits(job, results)
        edited, _ = edits.apply(found, stored_words(job, job.home_folders, results.track))
        notes = edits.save(due=list(pictures.values()))
        for name, path in pictures.items() if edits.changed or not outcome.skipped else ():
            write_recorded(path, render_plot(edited.result, name), entry_of(path))
    except InputError as error:
        notice(str(error))
        return replace(outcome, skipped=False, error=str(error))
    report(Outcome(job.origin, notes=(*edited.notes[len(found.notes) :], *notes)))
    return replace(outcome, skipped=outcome.skipped and not edits.changed)


def _print(
    source: Audio | Path,
    diarizer: Diarizer,
    speech: Path | None,
    format_name: str | None,
    voices: bool,
    plot: str | None,
    force: bool,
    rename: dict[str, str],
) -> int:
    check_rename(rename, [])
    audio = open_audio(source, track=diarizer.options.track)
    # A pipe can be opened only once.
    source = source if isinstance(source, Path) and source.is_file() else audio
    place = Path(audio.name)
    regions = SpeechLabels(speech, [place]).regions(place) if speech else None
    picture = None
    if plot:
        check_plot(plot_format(plot))
        (job,) = with_plots([Job(source, place, {})], plot)
        diarizer.prepare([source])
        picture = Outputs(job, diarizer, regions, voices=voices, force=force)
        if not force:
            picture.record.check_replaceable()
    update_linked_files(diarizer.library)
    with progress_bar() as show:
        result = diarizer(source, speech=regions, progress=lambda share: show(share, audio.name))
    result = result.renamed(speakers_to_rename(rename, result.speakers, audio.origin))
    report(Outcome(audio.origin, notes=result.notes))
    # Unless a format is named, a terminal gets a table, and a pipe RTTM.
    if format_name is None and sys.stdout.isatty():
        print(turn_table(result))
    else:
        print_utf8(render(result, format_name or "rttm", voices))
    if picture:
        picture.write(result)
    return 0 if result.complete else 1


def _report_renaming(outcomes: list[Outcome]) -> int:
    for outcome in outcomes:
        report(outcome)
    notice(f"renamed; files rewritten: {sum(len(outcome.files) for outcome in outcomes)}")
    return 0 if all(outcome.ok for outcome in outcomes) else 1
