"""Runs reproduction scripts. The template imports this when the first one is due."""

from __future__ import annotations

import os
import runpy
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import paddle

# A process's first export lists all of NumPy's functions, which takes most of a script's time.
with suppress(AttributeError):  # It is no public name, and only time depends on it.
    paddle.jit.dy2static.Call(paddle.nn.functional.relu)


def run_script(request: dict[str, Any]) -> Any:
    """Run a reproduction script as `python script.py` would, less the wait for Paddle's import."""
    del os.environ["ONEDNN_VERBOSE"]
    os.environ["HOME"] = os.getcwd()  # An export leaves a folder there, unless Python exits.
    with tempfile.TemporaryDirectory(dir=".") as folder:
        path = Path(folder, "reproduce.py")
        path.write_text(request["script"], encoding="utf-8")
        del sys.argv[1:]
        try:
            runpy.run_path(str(path), run_name="__main__")
        except SystemExit as ending:
            return ending.code or 0
        except Exception:  # As the script's own hook for them would.
            traceback.print_exc()
            return 2
    return 0
