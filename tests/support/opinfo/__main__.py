"""Print the entries that do not pass, and the counts."""

import argparse
import collections
import fnmatch

import torch

from tests.support.opinfo import gaps, running
from tests.support.servers import Server

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("patterns", nargs="*", default=["*"], help="names of entries, with wildcards")
parser.add_argument("--device", action="append", help="by default cpu; may be repeated")
parser.add_argument("--mode", action="append", choices=running.MODES, help="by default float32; may be repeated")
parser.add_argument("--samples", type=int, help="at most so many of each entry's, from 2")
options = parser.parse_args()
devices = options.device or ["cpu"]

torch.set_num_threads(1)
with Server(*(f"--device={device}" for device in devices), "--memory-limit=2GiB", "--threads=1") as server:
    for mode in options.mode or ["float32"]:
        chosen = [name for name in running.names(mode) if any(fnmatch.fnmatch(name, p) for p in options.patterns)]
        for device in devices:
            counts, waiting = collections.Counter(), []
            with server.connect(device=device) as session:
                for name in chosen:
                    verdict, detail, waits = running.run(name, mode, session, options.samples)
                    counts[verdict] += 1
                    waiting += [name] * waits
                    if verdict != gaps.PASSES:
                        print(f"{mode} {device} {name}: {verdict}: {' '.join(detail.split())}", flush=True)
            print(f"{mode} {device} waits in: {' '.join(waiting)}")
            print(f"{mode} {device} of {len(chosen)}:", *(f"{counts[v]} {v};" for v in gaps.VERDICTS), flush=True)
