import signal
import subprocess
import time

import pytest

from clusteruse.collect.running import output_of
from clusteruse.collect.stopping import Stopped, stop_on_signals


def test_a_stop_while_a_command_starts_still_ends_it(monkeypatch):
    started, popen = [], subprocess.Popen

    def interrupted(*arguments, **options):
        started.append(popen(*arguments, **options))
        signal.raise_signal(signal.SIGTERM)
        return started[0]

    monkeypatch.setattr(subprocess, "Popen", interrupted)
    with pytest.raises(Stopped), stop_on_signals():
        output_of(["/bin/sleep", "20"], {}, time.monotonic() + 30)
    assert started[0].poll() == -signal.SIGKILL
