from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from whowhen.cli.console import command, notice, progress_bar
from whowhen.cli.evaluate import (
    CORPUS_HELP,
    Collar,
    ReferenceCount,
    ReferenceSpeech,
    SkipOverlap,
    Uem,
    printer,
)
from whowhen.cli.flags import AsJson, pop_config, with_option_flags
from whowhen.errors import UsageError
from whowhen.evaluation import Protocol
from whowhen.files import sha256_of
from whowhen.report.tuning import check_plot, plot_sweep, tuning_text

_VALUES = "KEY[=VALUES]"


@command
@with_option_flags("engine", "preset", "voice_model", "segmentation", "channels", "threads", "device")
def tune(
    corpus: Annotated[str | None, typer.Argument(metavar="CORPUS", help=CORPUS_HELP)] = None,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE.toml", help="The config to write.")
    ] = Path("tuned.toml"),
    held_out: Annotated[
        str,
        typer.Option(
            metavar="CORPUS|SHARE", help="Data that only checks the result, or a share to set aside."
        ),
    ] = "0.25",
    search: Annotated[
        list[str] | None, typer.Option(metavar=_VALUES, help="Search this option. Repeat.")
    ] = None,
    trials: Annotated[int, typer.Option(metavar="N", help="How many settings a search tries.")] = 60,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="Seeds the search.")] = 0,
    sweep: Annotated[
        list[str] | None, typer.Option(metavar=_VALUES, help="Sweep this option; two at most.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A sweep's plot. Default: beside the config, as PNG.")
    ] = None,
    study: Annotated[
        Path | None, typer.Option(metavar="PLAN.toml", help="Run a greedy study of a plan's candidates.")
    ] = None,
    candidate: Annotated[
        list[str] | None,
        typer.Option(metavar=_VALUES, help="Run a greedy study with this candidate. Repeat."),
    ] = None,
    reference_count: ReferenceCount = False,
    reference_speech: ReferenceSpeech = False,
    uem: Uem = None,
    collar: Collar = 0.0,
    skip_overlap: SkipOverlap = False,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that tuning did not write.")] = False,
    json: AsJson = False,
    **flags: Any,
) -> int:
    """Find the options that suit a corpus, and write them as a config for --config.

    By default it searches every option that has a range and needs no new pass over the audio. VALUES is
    a,b,c or LOW:HIGH or LOW:HIGH:STEP; without it, the option's own range. Run the same command to resume.
    The neural engine's counting model is refitted too, and kept if held-out data improves.
    """
    from whowhen.evaluation import tuning

    config = pop_config(flags)
    greedy = bool(study or candidate)
    if bool(search) + bool(sweep) + greedy > 1:
        raise UsageError("choose one of --search, --sweep and --study or --candidate")
    if output.suffix.lower() != ".toml" or output.is_dir():
        raise UsageError(f"{output}: the config must be a file whose name ends in .toml")
    if plot and not sweep:
        raise UsageError("--plot needs --sweep")
    if sweep:
        check_plot(plot := plot or output.with_suffix(".png"))
    conditions, candidates = tuning.read_plan(study) if study else ([], [])
    candidates += [tuning.Candidate(key, sweep={key: values}) for key, values in _space(candidate).items()]
    counting = output.with_suffix(".counting.json")
    with progress_bar() as progress:
        tuner = tuning.Tuner(
            corpus,
            _share_or_corpus(held_out),
            config=config,
            conditions=conditions,
            protocol=Protocol(collar, skip_overlap),
            uem=uem,
            reference_speech=reference_speech,
            reference_count=reference_count,
            counting=counting,
            journal=output.with_suffix(".trials.jsonl"),
            progress=progress,
        )
        for path in (output, plot, counting):
            if path and path.is_file() and not force and sha256_of(path) not in tuner.journal.written:
                raise UsageError(
                    f"{path}: was not written by this tuning, or was edited; --force replaces it"
                )
        result: tuning.Study | tuning.Sweep
        if greedy:
            result = tuning.study(tuner, candidates)
        else:
            result = (
                tuning.sweep(tuner, _space(sweep))
                if sweep
                else tuning.search(tuner, _space(search), trials, seed)
            )
    result.tuned.save(output)
    tuner.journal.add_written(sha256_of(output))
    report = result.as_dict()
    status = printer(json, False, partial(tuning_text, best=None if sweep else 10))(report)
    if plot:
        plot_sweep(report, plot)
        tuner.journal.add_written(sha256_of(plot))
    notice(f"wrote {output}" + (f" and {plot}" if plot else ""))
    return status


def _space(texts: list[str] | None) -> dict[str, str | None]:
    pairs = (text.partition("=") for text in texts or ())
    return {key.strip().replace("-", "_"): values.strip() or None for key, _, values in pairs}


def _share_or_corpus(text: str) -> float | str:
    try:
        return text if Path(text).exists() else float(text)
    except ValueError:
        return text
