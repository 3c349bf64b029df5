"""A month's bill as JSON. docs/reference/charges.md describes each key."""

from typing import Any

from clusteruse.questions.charges import Bill
from clusteruse.render.files import with_text_times

MOST_UNPRICED = 10_000


def bill_document(bill: Bill) -> dict[str, Any]:
    start, end = (bill.clock.wall(edge).isoformat() for edge in bill.window.ends)
    table, counts = bill.summary, [dataset.jobs.counts for dataset in bill.datasets if dataset.jobs]
    return {
        "timezone": bill.clock.zone,
        "month": bill.month,
        "from": start,
        "to": end,
        "unit": bill.charging.unit,
        "total": {key: bill.total[key] for key in table.columns if key in bill.total},
        "complete": not bill.notes,
        "notes": bill.notes,
        "rows": {key: sum(each[key] for each in counts) for key in counts[0]},
        "data": table.to_dicts(),
        "unpriced": with_text_times(bill.unpriced(MOST_UNPRICED)).to_dicts(),
    }
