"""Keep Slurm's tree of accounts beside the job records."""

import shutil
from dataclasses import replace
from pathlib import Path

from clusteruse.collect import sacctmgr
from clusteruse.collect.jobs import JobFolder, own_lines, reported
from clusteruse.collect.running import Outcome
from logparse.accounts.lines import decode, encode

TREE = "slurm-accounts.jsonl"


def with_accounts(jobs: Outcome, path: Path, timeout: float) -> Outcome:
    """Follow a pull of jobs with one of the tree. If only that fails, it is a warning."""
    if jobs.failed or not shutil.which("sacctmgr"):
        return jobs
    faults = reported(path, lambda: _pull(path, timeout)).messages
    warnings = [f"the tree of accounts is left for the next pull: {each}" for each in faults]
    return replace(jobs, messages=[*jobs.messages, *warnings])


def _pull(path: Path, timeout: float) -> str:
    """An account that Slurm has dropped stays on file, as its jobs do."""
    folder, current = JobFolder(path), sacctmgr.accounts(timeout)
    with folder.locked(timeout):
        known = own_lines(path / TREE, decode)
        tree = {(each.cluster, each.account): each for each in [*known, *current]}
        if tree:
            folder.replace(path / TREE, b"".join(encode(tree[key]) for key in sorted(tree)))
    return ""
