"""Writing small sacct exports."""

from tests.support.logs import write

DAY = "2024-03-01"


def sacct(path, header, *rows):
    """In a row, @10:00 stands for that time on DAY."""

    def field(text):
        return f"{DAY}T{text[1:]}:00" if text.startswith("@") else text

    return write(path, header, *("|".join(map(field, row.split("|"))) for row in rows))


def by_name(report, key="core_hours"):
    return {group["name"]: group[key] for group in report["groups"]}


def three_jobs(path):
    """8, 8 and 4 core-hours, between 08:00 and 12:00. Each asks for 4 GB."""
    header = "JobID|User|Account|Partition|State|Submit|Eligible|Start|End|Timelimit|AllocTRES"
    return sacct(
        path,
        f"{header}|TotalCPU|MaxRSS|JobName",
        "1|ana|bio|cpu|COMPLETED|@08:00|@08:00|@08:00|@10:00|04:00:00|cpu=4,mem=4G,node=1"
        "|08:00:00||fold",
        "1.batch||bio||COMPLETED|@08:00|@08:00|@08:00|@10:00||cpu=4,node=1|08:00:00|2G|batch",
        "2|ben|bio|gpu|FAILED|@08:30|@08:30|@09:00|@10:00|04:00:00|cpu=8,gres/gpu=2,mem=4G,node=1"
        "|02:00:00||train",
        "2.batch||bio||FAILED|@09:00|@09:00|@09:00|@10:00||cpu=8,node=1|02:00:00|1G|batch",
        "3|ana|geo|cpu|TIMEOUT|@07:00|@09:00|@10:00|@12:00|02:00:00|cpu=2,mem=4G,node=1"
        "|01:00:00||mesh",
        "3.batch||geo||CANCELLED|@10:00|@10:00|@10:00|@12:00||cpu=2,node=1|01:00:00|1G|batch",
    )
