"""The report."""

import os
from contextlib import nullcontext
from pathlib import Path

from kg2rules.datalog.store import Store
from kg2rules.files import PathLike, check_output, replacing
from kg2rules.report.page import report_html

REPORT = "report.html"


def write_report(store: Store | PathLike, output: PathLike | None = None) -> Path:
    """Write one self-contained HTML page, by default ``report.html`` beside the store."""
    with (
        Store.open(store) if isinstance(store, str | os.PathLike) else nullcontext(store) as source
    ):
        target = Path(output or source.path.with_name(REPORT))
        check_output(target, [source.path])
        page = report_html(source)
    with replacing(target) as temporary:
        temporary.write_bytes(page.encode())
    return target
