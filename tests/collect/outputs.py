"""Made-up scheduler output, in the shape of the real thing."""

import json

from tests.support.needs import ROOT


def case(path):
    """The text of one of the synthetic inputs in tests/cases."""
    return (ROOT / "tests" / "cases" / path).read_text()


def scontrol_line(
    name="n1", state="IDLE", used=0, cpus=8, gres="Gres=(null)", tres=("", ""), **text
):
    system, tail = text.get("system", "Linux 6.1 #1 SMP"), text.get("tail", "")
    return (
        f"NodeName={name} Arch=x86_64 CPUAlloc={used} CPUEfctv={cpus} CPUTot={cpus} {gres} "
        f"OS={system}  RealMemory=1000 AllocMem=0 State={state} Partitions=a,b  "
        f"CfgTRES=cpu={cpus}{tres[0]} AllocTRES={tres[1]} CurrentWatts=0{tail}\n"
    )


def squeue_line(state="RUNNING", cpus=1, queue="a", nodes=1, sharing="OK|", tres="", asks=""):
    """`sharing` is OverSubscribe and Exclusive; `asks` is TRES per job, node, socket and task."""
    reason = "Resources" if state == "PENDING" else "None"
    asked = "|".join(part or "N/A" for part in f"{asks}|||".split("|")[:4])
    return f"{state}|9|{cpus}|{reason}\t{queue}\t{nodes}|{sharing}|n1|cpu={cpus}{tres}|{asked}\n"


def qstat_block(id, state, *attributes, queue="workq"):
    lines = (f"job_state = {state}", f"queue = {queue}", "server = srv", *attributes)
    return "".join([f"Job Id: {id}\n", *(f"    {line}\n" for line in lines), "\n"])


def pbsnodes_block(name, *attributes):
    return "".join([f"{name}\n", *(f"     {attribute}\n" for attribute in attributes), "\n"])


def qstat_table(*ids_and_states):
    heading = (
        "Job id            Name             User              Time Use S Queue\n"
        "----------------  ---------------- ----------------  -------- - -----\n"
    )
    rows = (
        f"{id:17} a R name         ann               0 {s} workq  \n" for id, s in ids_and_states
    )
    return heading + "".join(rows)


def values(line):
    """The keys and values of a log line, as text."""
    return dict(pair.split("=") for pair in line.strip().split(", ")[1:])


def by_queue(done):
    """The values of each line that a sample printed, with the whole cluster's under None."""
    return {line.pop("queue", None): line for line in map(values, done.stdout.splitlines())}


def why_lines(folder, topic):
    files = sorted(folder.glob(f"why-{topic}-*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]
