"""Running any installed recipe, and handing out its tables."""

from functools import partial

import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.questions.ranks import kept
from clusteruse.recipes import Result, installed_recipes
from clusteruse.recipes.exports import DATABASE, database_bytes, for_csv
from clusteruse.web import choices
from clusteruse.web.formatting import plain
from clusteruse.web.widgets import download, download_file, paged, show_notes, warn
from clusteruse.words import count

_UNITS = "Built-in recipes give times in µs, but `…Ns` and `stdev` in ns. CSV is in µs."


def run_with_progress(
    dataset: Dataset, asked: kept.Question, recipe: str | None = None
) -> dict[str, Result]:
    bar, shown = st.empty(), [0]

    def progress(done: float) -> None:
        """Also where a viewer's next request ends this one."""
        if (percent := int(100 * done)) != shown[0]:
            shown[0] = percent
            bar.progress(done, f"Reading ranks: {percent}%")

    results = kept.answer(dataset, asked, recipe, progress)
    bar.empty()
    return results


def show_recipes(dataset: Dataset, asked: kept.Question) -> None:
    recipes = {recipe.name: recipe for recipe in installed_recipes()}
    row = st.container(horizontal=True, vertical_alignment="bottom")
    with row:
        name = choices.choose("recipe", "Recipe", list(recipes))
    st.caption(f"{plain(recipes[name].summary)} {_UNITS}")
    try:
        result = run_with_progress(dataset, asked, name)[name]
    except InputError as error:
        warn(str(error))
        return
    if result.fault:
        warn(result.fault)
        return
    with row:
        whole = partial(database_bytes, result.tables)
        download_file("Download database", DATABASE, "application/vnd.sqlite3", whole)
    show_notes(result.notes, "graph_recipe_notes")
    for title, table in result.tables.items():
        with st.container(horizontal=True, vertical_alignment="bottom"):
            heading = f"##### {plain(title)} :small[:gray[{count(table.height, 'row')}]]"
            st.container().markdown(heading, anchors=False)
            if table.height:
                download("Download CSV", "csv", title, partial(for_csv, table), key=title)
        if table.height:
            paged(f"graph_table_{title}", table.height, table.slice, rounded=False)
