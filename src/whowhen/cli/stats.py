from whowhen.cli.console import new_app
from whowhen.cli.reporting import AsCsv, AsJson, CorpusArgument, Uem, printer
from whowhen.corpus import load_corpus
from whowhen.evaluation import describe
from whowhen.report.tables import stats_text

app = new_app()


@app.command()
def stats(corpus: CorpusArgument, uem: Uem = None, json: AsJson = False, csv: AsCsv = False) -> int:
    """Describe a labelled corpus: duration, speakers, speech share and overlap error.

    Overlap error is the lowest DER that a system can reach if it names one speaker at a time.
    """
    return printer(json, csv, stats_text)(describe(load_corpus(corpus, uem)))
