"""A one-node Slurm cluster on loopback, from Debian's slurm-wlm and munge, that keeps to one temporary folder."""

import os
import pwd
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

SEARCH_PATH = f"{os.environ['PATH']}:/usr/sbin"

CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
ReturnToService=2
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
KillWait=2
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes={host} Default=YES State=UP PriorityTier=1
PartitionName=urgent Nodes={host} State=UP PriorityTier=2
"""


@contextmanager
def slurm_node(folder):
    """Start the daemons, yield the environment in which Slurm's commands reach them, and stop them."""
    programs = {name: shutil.which(name, path=SEARCH_PATH) for name in ("munged", "slurmctld", "slurmd", "srun")}
    if not all(programs.values()):
        sys.exit("This test needs Slurm and munge: apt-get install slurm-wlm munge")
    environment = _configure(folder, programs["srun"])
    munge_files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    with ExitStack() as stack:

        def start(name, *arguments):
            log = stack.enter_context((folder / f"{name}.log").open("w"))
            daemon = subprocess.Popen([programs[name], *arguments], env=environment, stdout=log, stderr=log)
            stack.callback(stop, daemon)

        try:
            start("munged", "--foreground", f"--socket={folder}/munge.socket", *munge_files)
            wait_for("munge to start", (folder / "munge.socket").exists)
            start("slurmctld", "-D")
            start("slurmd", "-D")
            wait_for("the node to be idle", lambda: ask(environment, "sinfo", "-h", "-o", "%T") == ["idle"])
        except TimeoutError:
            for log in sorted(folder.glob("*.log")):
                print(f"{log.name}:\n{log.read_text()}", file=sys.stderr)
            raise
        stack.callback(_drain, environment)
        yield environment


def ask(environment, *command):
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60).stdout.splitlines()


def wait_for(what, condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}.")
        time.sleep(0.2)
    return outcome


def stop(process):
    process.terminate()
    try:
        process.wait(15)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _configure(folder, srun):
    folder.chmod(0o755)  # munged wants its socket within everyone's reach.
    for name in ("state", "spool", "bin"):
        (folder / name).mkdir()
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = {"controller_port": first.getsockname()[1], "node_port": second.getsockname()[1]}
    configuration = folder / "slurm.conf"
    host, user = socket.gethostname().split(".")[0], pwd.getpwuid(os.getuid()).pw_name
    configuration.write_text(CONFIGURATION.format(folder=folder, host=host, user=user, **ports))
    # The srun inside a job does not inherit SLURM_CONF.
    wrapper = folder / "bin" / "srun"
    wrapper.write_text(f'#!/bin/sh\nSLURM_CONF={shlex.quote(str(configuration))} exec {srun} "$@"\n')
    wrapper.chmod(0o755)
    return {**os.environ, "SLURM_CONF": str(configuration), "PATH": f"{wrapper.parent}:{os.environ['PATH']}"}


def _drain(environment):
    """A job that outlived the daemons could no longer be cancelled."""
    if jobs := ask(environment, "squeue", "-h", "-o", "%i"):
        ask(environment, "scancel", *jobs)
        wait_for("the last jobs to end", lambda: not ask(environment, "squeue", "-h"))
