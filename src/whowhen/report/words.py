"""Word error rates as a table."""

from whowhen.formats.text import one_line
from whowhen.report.tables import Report, Row, text_table

_RATES = {"wer": "WER", "wder": "WDER", "cpwer": "cpWER", "tcpwer": "tcpWER"}
_COUNTS = ("words", "substituted", "deleted", "inserted", "wrong_speaker")


def word_score_text(report: Report) -> str:
    """Format the report of `score_words` as a table, with its protocol."""

    def cells(name: str, row: Report) -> Row:
        return [name, *(row[key] for key in (*_RATES, *_COUNTS)), row.get("wer_interval", "")]

    headings = ["%", *_RATES.values(), *(key.replace("_", " ") for key in _COUNTS), "WER interval"]
    files, protocol = [cells(file["name"], file) for file in report["files"]], report["protocol"]
    return (
        f"{text_table(headings, files, [cells('total', report['total'])])}\n\n"
        f"Protocol: no case or punctuation, fillers {protocol['fillers']}, a collar of "
        f"{protocol['tcpwer_collar']:g} s for tcpWER, pooled over words. "
        f"Reference: {one_line(protocol['reference'])}."
    )
