"""Installed as `ziglang` on the Windows rig, where zig.exe cannot run: it hands its arguments to Linux's zig.

Wine can start a Linux program but cannot wait for one, so the status and the messages come back in files.
"""

import os
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

command = shlex.join([os.environ["LINUX_ZIG"], *sys.argv[1:]])
script = f"unset LD_LIBRARY_PATH; {command} >said 2>&1; echo $? >ending; mv ending status"
with suppress(OSError):  # for want of a handle to the process, which does start
    subprocess.Popen([r"Z:\bin\sh", "-c", script])
deadline = time.monotonic() + 900
while not Path("status").exists() and time.monotonic() < deadline:
    time.sleep(0.02)
sys.stderr.buffer.write(Path("said").read_bytes())
sys.exit(int(Path("status").read_text()))
