"""Kill a fit at random moments, resume it each time, and compare its draws with an unbroken run's."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jaxcount as jc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("config")
parser.add_argument("--trials", type=int, default=3)
parser.add_argument("--set", action="append", default=[])
arguments = parser.parse_args()

with tempfile.TemporaryDirectory() as name:
    out = Path(name) / "run"
    settings = [f"--set={setting}" for setting in ("output.report=false", *arguments.set)]
    command = [sys.executable, "-m", "jaxcount", "fit", arguments.config, "--out", str(out), "--resume", *settings]
    began = time.perf_counter()
    subprocess.run(command, capture_output=True)
    whole, unbroken, moments = time.perf_counter() - began, jc.load(out).posterior, random.Random(0)
    for trial in range(arguments.trials):
        kills = checkpoints = 0
        while True:
            try:
                subprocess.run(command, capture_output=True, timeout=moments.uniform(0.3, 0.8 + 0.1 * kills) * whole)
                break
            except subprocess.TimeoutExpired:
                kills, checkpoints = kills + 1, checkpoints + any(Path(name).glob(".*checkpoint.npz"))
            finally:
                if not jc.load(out).posterior.equals(unbroken):
                    sys.exit("the folder is damaged, or its draws differ")
        print(f"trial {trial + 1}: identical after {kills} kills, {checkpoints} of them with a checkpoint", flush=True)
