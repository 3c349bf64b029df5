"""The HTML templates of the report and the statements, which share one look."""

from collections.abc import Callable
from functools import cache

import jinja2


@cache
def template(name: str, *filters: Callable[..., str]) -> jinja2.Template:
    folders = ("report/templates", "statements/templates")
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(__package__, each) for each in folders]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {each.__name__: each for each in filters}
    return environment.get_template(name)
