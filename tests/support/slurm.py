"""A real Slurm on loopback, kept in one folder. Needs Debian's packages and root.

Node n1 (8 cores, 2 make-believe GPUs) runs jobs. Node n2 (8 cores) is down. Node n3 is FUTURE.
Partition `batch` holds all three; the hidden partition `secret` holds n1 again.
With `accounting`, slurmdbd keeps the jobs in a MariaDB of its own.
With `wide`, partition `wide` has the nodes w1 to w8 (8 cores each), which run jobs too; n1's GPUs
have four shards each; and the node `login` is in no partition.
"""

import contextlib
import os
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.needs import need
from tests.support.processes import stop

PROGRAMS = ("mungekey", "munged", "slurmctld", "slurmd", "sbatch", "scancel", "scontrol", "squeue")
ACCOUNTING_PROGRAMS = ("mariadb-install-db", "mariadbd", "slurmdbd", "sacct", "sacctmgr")
PATIENCE = 90  # seconds; only a broken Slurm takes this long

# What `clusteruse collect` must write after `fill()`, worked out from the workload there.
FILLED = {
    "jobs_running": "3",
    "jobs_queued": "5",
    "jobs_held": "2",
    "jobs_exiting": "0",
    "nodes_running": "1",
    "nodes_offline": "1",
    "nodes_total": "2",
    "nodes_running_percent": "50.00%",
    "cpu_used": "6",
    "cpu_total": "16",
    "cpu_percent": "37.50%",
    "cpu_offline": "8",
    "cpu_reserved": "0",
    "cpu_queued": "20",
    "gpu_used": "1",
    "gpu_total": "2",
}

CONFIGURATION = """\
ClusterName=local
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={sockets}/munge
StateSaveLocation={folder}/state
SlurmdSpoolDir={sockets}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerType=sched/builtin
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu,shard
NodeName=DEFAULT CPUs=8 RealMemory=1000
NodeName=n1 NodeAddr=127.0.0.1 NodeHostname={host} Port={ports[1]} Gres=gpu:model:2{shards}
NodeName=n2 NodeAddr=127.0.0.1 Port={ports[2]} State=DOWN Reason=maintenance
NodeName=n3 NodeAddr=127.0.0.1 Port={ports[3]} State=FUTURE
PartitionName=batch Nodes=n1,n2,n3 Default=YES State=UP{weights}
PartitionName=secret Nodes=n1 Hidden=YES State=UP
"""

WORKERS = [f"w{number}" for number in range(1, 9)]
WIDE = "".join(
    f"NodeName={name} NodeAddr=127.0.0.1 NodeHostname={{host}} Port={{ports[{place}]}}\n"
    for place, name in enumerate(WORKERS, start=6)
) + (
    "NodeName=login NodeAddr=127.0.0.1 Port={ports[3]}\nPartitionName=wide Nodes=w[1-8] State=UP\n"
)

ACCOUNTING = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort={ports[4]}
AccountingStoragePass={sockets}/munge
AccountingStorageTRES=gres/gpu
JobAcctGatherType=jobacct_gather/linux
"""

SLURMDBD = """\
AuthInfo=socket={sockets}/munge
CommunicationParameters=NoInAddrAny
DbdHost={host}
DbdAddr=127.0.0.1
DbdPort={ports[4]}
SlurmUser=root
PidFile={folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort={ports[5]}
StorageUser=slurm
StoragePass={password}
"""

# Slurm wants a device file for each GPU, and takes any.
GPUS = "NodeName=n1 Name=gpu Type=model File=/dev/null,/dev/zero\n"
SHARDS = "NodeName=n1 Name=shard Count=8\n"


class LocalSlurm:
    def __init__(self, folder, env):
        self.folder = folder
        self.env = env
        self.daemons = []
        self.database = None  # MariaDB's socket, with accounting

    def run(self, *command):
        """The output of a command that talks to this Slurm."""
        done = subprocess.run(
            command, env=self.env, cwd=self.folder, capture_output=True, text=True, timeout=PATIENCE
        )
        if done.returncode:
            raise RuntimeError(f"{' '.join(command)}: {done.stderr}")
        return done.stdout

    def submit(self, *options):
        """Submit a job that sleeps, and return its id."""
        sleeper = ("--parsable", "--output=/dev/null", "--wrap=exec sleep 1800")
        return self.run("sbatch", *sleeper, *options).strip()

    def jobs(self, form="%T %r"):
        return sorted(self.run("squeue", "--all", "--array", "-h", "-o", form).splitlines())

    def fill(self):
        """Submit this workload to the idle cluster and wait until it is steady. See FILLED.

        running  one job of 4 cores and 1 GPU; an array of two 1-core tasks, in `secret`
        queued   one job of 8 cores; an array of three 4-core tasks; one job set for tomorrow
        held     an array of two 1-core tasks

        Returns the id of the job with the GPU.
        """
        gpu_job = self.submit("--ntasks=4", "--gres=gpu:1")
        self.submit("--array=1-2", "--partition=secret")
        self.wait_for(lambda: self.jobs("%T") == ["RUNNING"] * 3, "three running jobs")
        self.submit("--ntasks=8", "--nodes=1")
        self.submit("--array=1-3", "--ntasks=4")
        self.submit("--begin=now+1day")
        self.submit("--array=1-2", "--hold")
        self.wait_for(lambda: "PENDING None" not in self.jobs(), "a reason for each pending job")
        return gpu_job

    def empty(self):
        """Cancel every job and wait until they are gone."""
        if ids := set(self.jobs("%F")):
            self.run("scancel", *ids)
        self.wait_for(lambda: not self.jobs(), "an empty queue")

    def reset(self):
        """Put back what a test may have changed. The accounting records stay."""
        self.empty()
        for name in re.findall(r"ReservationName=(\S+)", self.run("scontrol", "show", "res")):
            self.run("scontrol", "delete", f"reservationname={name}")
        if "DRAIN" in self.run("sinfo", "--noheader", "--nodes=n1", "--format=%T").upper():
            self.run("scontrol", "update", "nodename=n1", "state=undrain")
        self.run("scontrol", "update", "nodename=n1", "comment=")
        self.wait_until_idle()

    def move_times(self, formula):
        """Rewrite every time in the accounting database. In the SQL, {} stands for the time."""
        times = {"job": "submit eligible start end"}
        for table, names in (times | dict.fromkeys(("step", "event", "resv"), "start end")).items():
            columns = (f"time_{name}" for name in names.split())
            moved = ", ".join(f"{c} = IF({c} > 0, {formula.format(c)}, 0)" for c in columns)
            database = ("--no-defaults", f"--socket={self.database}", "slurm_acct_db")
            self.run("mariadb", *database, "-e", f"UPDATE local_{table}_table SET {moved}")

    def wait_until_idle(self):
        self.wait_for(lambda: "State=IDLE " in self.run("scontrol", "show", "node", "n1"), "n1")

    def wait_for(self, condition, what):
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline and all(d.poll() is None for d in self.daemons):
            with contextlib.suppress(RuntimeError):
                if condition():
                    return
            time.sleep(0.1)
        logs = (f"{log.name}:\n{log.read_text()[-2000:]}" for log in self.folder.glob("*.out"))
        raise TimeoutError("\n".join([f"Slurm never showed {what}", *logs]))


@contextlib.contextmanager
def local_slurm(folder, *, accounting=False, wide=False, weights=None):
    """Start Slurm in `folder` and yield a LocalSlurm. Its jobs and daemons end with the block."""
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin"])
    programs = PROGRAMS + ACCOUNTING_PROGRAMS * accounting
    missing = [name for name in programs if not shutil.which(name, path=path)]
    need(not missing, f"the Slurm packages that .ci/run installs (no {', '.join(missing)})")
    need(os.geteuid() == 0, "root, to run Slurm's daemons")

    folder = Path(folder).resolve()
    (folder / "state").mkdir(parents=True)
    theirs = ("SLURM_", "SBATCH_", "SQUEUE_", "SCONTROL_", "SCANCEL_", "SACCT_", "SINFO_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
    slurm = LocalSlurm(folder, env | {"PATH": path, "SLURM_CONF": str(folder / "slurm.conf")})

    with contextlib.ExitStack() as stack:
        # A socket's path may not exceed 107 bytes, which one under `folder` could.
        sockets = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        sockets.chmod(0o711)  # for the jobs of other users
        # The ports of the two absent nodes stay bound, so Slurm never calls a stranger on them.
        holders = [stack.enter_context(socket.socket()) for _ in range(6 + len(WORKERS))]
        for holder in holders:
            holder.bind(("127.0.0.1", 0))
        ports = [holder.getsockname()[1] for holder in holders]
        host = socket.gethostname().partition(".")[0]
        places = {"host": host, "ports": ports, "folder": folder, "sockets": sockets}
        places["weights"] = f" TRESBillingWeights={weights}" if weights else ""
        places["shards"] = ",shard:8" * wide
        configuration = CONFIGURATION + WIDE * wide + ACCOUNTING * accounting
        (folder / "slurm.conf").write_text(configuration.format(**places))
        (folder / "gres.conf").write_text(GPUS + SHARDS * wide)

        slurm.run("mungekey", "--create", f"--keyfile={folder}/munge.key")
        munge_options = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        munged = ("munged", "--foreground", "--force", f"--socket={sockets}/munge", *munge_options)
        stack.enter_context(_daemon(slurm, *munged))
        slurm.wait_for((sockets / "munge").exists, "munge's socket")
        if accounting:
            holders[4].close()
            holders[5].close()
            stack.enter_context(_accounting(slurm, places))
        holders[0].close()
        stack.enter_context(_daemon(slurm, "slurmctld", "-D"))
        for name, holder in zip(["n1", *WORKERS * wide], [holders[1], *holders[6:]], strict=False):
            (sockets / f"spool-{name}").mkdir()
            holder.close()
            stack.enter_context(_daemon(slurm, "slurmd", "-D", "-N", name))
        if wide:
            states = ("sinfo", "--noheader", "--partition=wide", "--format=%T")
            slurm.wait_for(lambda: slurm.run(*states) == "idle\n", "eight idle nodes")
        slurm.wait_until_idle()
        stack.callback(slurm.empty)  # jobs outlive slurmd unless they are cancelled first
        yield slurm


@contextlib.contextmanager
def _accounting(slurm, places):
    """MariaDB, and slurmdbd in front of it."""
    password = secrets.token_hex(12)
    grant, settings = slurm.folder / "grant.sql", slurm.folder / "slurmdbd.conf"
    for file in (grant, settings):
        file.touch(0o600)
    grant.write_text(f"GRANT ALL ON slurm_acct_db.* TO slurm@localhost IDENTIFIED BY '{password}';")
    settings.write_text(SLURMDBD.format(password=password, **places))

    database = ("--no-defaults", "--user=root", f"--datadir={slurm.folder}/database")
    database += ("--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0")
    slurm.run("mariadb-install-db", *database, "--skip-test-db")
    address = ("--bind-address=127.0.0.1", f"--port={places['ports'][5]}")
    slurm.database = places["sockets"] / "mariadb"
    address += (f"--socket={slurm.database}",)
    with _daemon(slurm, "mariadbd", *database, *address, f"--init-file={grant}"):
        log = slurm.folder / "mariadbd.out"
        slurm.wait_for(lambda: "ready for connections" in log.read_text(), "its database")
        with _daemon(slurm, "slurmdbd", "-D"):
            slurm.wait_for(lambda: slurm.run("sacctmgr", "list", "cluster"), "slurmdbd")
            yield


@contextlib.contextmanager
def _daemon(slurm, *command):
    with open(slurm.folder / f"{command[0]}.out", "a") as log:
        process = subprocess.Popen(
            command,
            env=slurm.env,
            cwd=slurm.folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,  # Ctrl-C must leave it up to cancel the jobs
        )
    slurm.daemons.append(process)
    try:
        yield
    finally:
        stop(process)
