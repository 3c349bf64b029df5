import pytest

from clusteruse.questions.gpus.board import board
from clusteruse.questions.gpus.search import Search
from tests.support.logs import load, write

GPUS = {
    "g1.hpc.example": ("RTX 6000 Ada", ""),
    "g10.hpc.example": ("RTX 6000 Ada", ""),
    "g11": ("NVIDIA A10", "ada"),
    "idler": ("NVIDIA A100-SXM4", "adam"),
    "g2": ("RTX 6000 Ada", "freeman"),
}


@pytest.mark.parametrize(
    "typed, found",
    [
        ("free g1", "g1"),
        ("G1.hpc.example", "g1"),
        ("ada", "g11"),
        ("6000 ada", "g1 g2 g10"),
        ("free rtx", "g1 g10"),
        ("a10", "g11"),
        ("a100", "idler"),
        ("a1", "g11 idler"),
        ("free", "g1 g10"),
        ("freem", "g2"),
        ("idle", "g2"),
        ("g3", ""),
        ("", "g1 g2 g10 g11 idler"),
    ],
)
def test_a_whole_name_wins_over_a_part_of_one(tmp_path, typed, found):
    lines = (
        f'2024-03-01 10:00, host={host}, gpu=0, name="{model}", users="{user}", '
        f"util_pct={90 if user else 0}"
        for host, (model, user) in GPUS.items()
    )
    now = board(load(write(tmp_path / "a", *lines)))
    search = Search(typed, now, idle=[("g2", "0")], absent=["g12"])
    assert {gpu.server.split(".")[0] for gpu in now.gpus if search.finds(gpu)} == set(found.split())
    assert search.finds_server("g12") == (not typed)
