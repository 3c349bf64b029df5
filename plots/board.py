"""The GPU board. It is HTML, which wraps into columns and drops labels by itself as room runs out.

Its data is {"servers": [{name, note, down, gpus: [{device, facts, segments, idle}]}], "legend",
"idle"}.
A segment or a legend entry has a `label` and a `share`, and a `color` or a `kind`.
"""

from importlib.resources import files

SCRIPT, STYLE = (
    files("plots").joinpath(name).read_text(encoding="utf-8") for name in ("board.js", "board.css")
)
