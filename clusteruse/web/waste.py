"""The Waste tab: the notices now due, each user's message, and what followed those sent."""

from collections.abc import Sequence
from contextlib import suppress

import polars as pl
import streamlit as st

from clusteruse import words
from clusteruse.errors import InputError
from clusteruse.notice_record import read_record
from clusteruse.questions.waste import notices
from clusteruse.questions.waste.findings import Evidence
from clusteruse.questions.waste.notices import OUTCOMES, STATUSES, Message, Notice
from clusteruse.questions.waste.rules import RULES
from clusteruse.render.notices import Template
from clusteruse.web import state, widgets
from clusteruse.web.formatting import plain
from clusteruse.web.table import Column, Columns, bar, minutes, number, show_table, titled
from clusteruse.windows import span_of

_NOTICE, _ROWS = "notice", 10


def has_waste(scope: state.Scope) -> bool:
    """The tab is staff's alone: the exemptions and the record name people."""
    with suppress(InputError):
        return bool(Evidence(scope.dataset, scope.query.cluster).rules)
    return False


def show_waste(scope: state.Scope) -> None:
    evidence = Evidence(scope.dataset, scope.query.cluster)
    try:
        record = notices.messages(evidence, read_record(scope.dataset.settings.notices.record))
    except InputError as error:
        widgets.warn(f"Notices cannot be shown: {error}")
        return
    window, clock = notices.usual_window(evidence), evidence.timed.clock
    widgets.show_notes(notices.doubts(record, clock), "graph_doubts")
    st.caption(
        f"From {span_of(window, clock)}, whatever the window and filters above. This page sends "
        "nothing: `clusteruse notices --send` mails the notices that are due."
    )
    if listed := notices.notices(evidence, window, record):
        _notices(evidence, listed)
    else:
        st.markdown("**Nobody reaches the thresholds.**")
    _follow_ups(evidence, record)
    _record(evidence, [each for each in record if each.is_here])


def _user(evidence: Evidence) -> Column:
    return Column("User", evidence.dataset.dimensions["user"].text)


def _notices(evidence: Evidence, listed: Sequence[Notice]) -> None:
    ordered = sorted(listed, key=lambda notice: list(STATUSES).index(notice.status))
    by_user = {notice.user: notice for notice in ordered}
    chosen = by_user.get(state.text(_NOTICE), ordered[0])
    rows = pl.DataFrame(
        {"user": notice.user, "status": STATUSES[notice.status], "rule": each.rule.label}
        | {"jobs": each.jobs, "wasted": each.wasted, "unit": each.rule.unit, "share": each.percent}
        for notice in ordered
        for each in notice.findings
    )
    columns: Columns = {
        "user": _user(evidence),
        "status": "Status",
        "rule": "Rule",
        "jobs": number("Jobs"),
        "wasted": number("Wasted", rows["wasted"]),
        "unit": "Unit",
        "share": bar("Share", help="Of all the user's hours that the rule could judge"),
    }
    due = sum(notice.status == notices.DUE for notice in listed)
    show_table(
        *("Notices", rows, columns),
        heading=titled("Notices", f"{due:,} due. Click one for its message."),
        page_rows=_ROWS,
        identity=("user", "rule"),
        on_pick=lambda row: state.set_text(_NOTICE, row["user"]),
        is_current=lambda row: row["user"] == chosen.user,
    )
    try:
        letter = Template(evidence).letter(chosen)
    except InputError as error:
        widgets.warn(f"The template cannot be used: {error}")
        return
    with st.container(gap="xsmall"):
        who = words.name(evidence.dataset.dimensions["user"].text(chosen.user))
        titled(plain(f"Message to {who}"), plain(chosen.person.email or ""))()
        st.code(f"Subject: {letter.subject}\n\n{letter.text}", language=None, wrap_lines=True)


def _follow_ups(evidence: Evidence, record: Sequence[Message]) -> None:
    if not (followed := notices.follow_ups(evidence, record)):
        return
    rows = pl.DataFrame(
        [
            (
                *(each.message.user, OUTCOMES[each.outcome], each.rule.label),
                evidence.timed.clock.wall(each.message.time),
                *(each.before_percent, each.after_percent),
            )
            for each in followed
        ],
        dict.fromkeys(("user", "outcome", "rule"), pl.String)
        | {"sent": pl.Datetime("us"), "before": pl.Float64, "after": pl.Float64},
        orient="row",
    )
    days = evidence.dataset.settings.notices.days
    columns: Columns = {
        "user": _user(evidence),
        "outcome": "Waste",
        "rule": "Rule",
        "sent": minutes("Sent"),
        "before": bar("Before", help="In the time that the message was about"),
        "after": bar(
            "After", help=f"In the jobs submitted within {words.count(days, 'day')} of it"
        ),
    }
    heading = titled("Did waste fall?", "The share wasted, around each user's latest message.")
    show_table("Follow-ups", rows, columns, "–", heading=heading, page_rows=_ROWS)


def _record(evidence: Evidence, record: Sequence[Message]) -> None:
    if not record:
        return
    rows = pl.DataFrame(
        [
            {"time": evidence.timed.clock.wall(each.time), "user": each.user, "email": each.email}
            | {"status": STATUSES[each.status], "reason": each.reason}
            | {"rules": ", ".join(RULES[key].label for key in each.rules)}
            for each in reversed(record)
        ],
        infer_schema_length=None,
    )
    columns: Columns = {
        "user": _user(evidence),
        "status": "Status",
        "time": minutes("Time"),
        "email": "Address",
        "rules": "About",
        "reason": "Why refused",
    }
    show_table("Messages", rows, columns, "", heading=titled("What was sent"), page_rows=_ROWS)
