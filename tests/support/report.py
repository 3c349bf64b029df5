"""Reading a report as text."""

import html
import re
from pathlib import Path

from tests.support.logs import cli


def plain(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


class Report:
    """That of the command with these arguments, or of some `source`."""

    def __init__(self, *arguments, source=None):
        if source is None:
            result = cli("report", *arguments, "-o", "report.html")
            assert result.code == 0, result.err
            source, self.err = Path("report.html").read_text(), result.err
        self.source = source
        self.lead, self.title = self.text("summary"), plain(self.find("<title>(.*?)</title>"))
        self.first_paragraph = plain(self.find('<section id="summary">(.*?)</p>'))

    def find(self, pattern):
        found = re.search(pattern, self.source, re.DOTALL)
        return found and found[1]

    def text(self, section):
        found = self.find(f'<section id="{section}">(.*?)</section>')
        return found and plain(found)

    def row(self, key, kind="figure"):
        found = self.find(f'<tr data-{kind}="{re.escape(key)}">(.*?)</tr>')
        return found and [plain(c) for c in re.findall("<td.*?>(.*?)</td>", found)]

    def table(self, by):
        """Its rows, without the headings."""
        found = self.find(f'<table data-by="{by}">.*?<tbody>(.*?)</tbody>')
        return found and [plain(row) for row in found.split("</tr>")[:-1]]

    def trend(self, key):
        """What a screen reader says of the chart."""
        return self.find(f'<figure data-trend="{key}">.*?aria-label="(.*?)"')
