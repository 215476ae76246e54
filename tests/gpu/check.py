#!/usr/bin/env python3
"""Prints rtinctl's GPU readings beside nvidia-smi's, under a known PyTorch load on GPU 0.

Usage: check.py RTINCTL
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
import torch

HELD_BYTES = 4 << 30
ROWS, SLOTS, CALL_SECONDS = 16, 4, 5
STUDY = """name = "gpu-check"
suite = "tsp"
conditions = ["C0"]
tasks.source = "tasks.jsonl"
model.id = "load"
model.runtime = {{ kind = "openai", url = "http://127.0.0.1:{port}", slots = {slots}, gpus = [0] }}
"""

held = torch.zeros(HELD_BYTES, dtype=torch.uint8, device="cuda:0")
matrix = torch.randn(4096, 4096, dtype=torch.float16, device="cuda:0")
calls, readings = [], []


class Load(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        began = time.monotonic()
        while time.monotonic() - began < CALL_SECONDS:
            (matrix @ matrix).sum().item()
        calls.append((began, time.monotonic()))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": "x"}, "finish_reason": "stop"}]}).encode())

    def log_message(self, *_):
        pass


def read(lines):
    for line in lines:
        mebibytes, watts = map(float, line.split(","))
        readings.append((time.monotonic(), mebibytes * 2**20, watts))


query = "nvidia-smi -i 0 --query-gpu=memory.used,power.draw --format=csv,noheader,nounits -lms 100"
smi = subprocess.Popen(query.split(), stdout=subprocess.PIPE, text=True)
server = ThreadingHTTPServer(("127.0.0.1", 0), Load)
threading.Thread(target=read, args=[smi.stdout], daemon=True).start()
threading.Thread(target=server.serve_forever, daemon=True).start()
with tempfile.TemporaryDirectory() as folder:
    study, out = Path(folder, "study.toml"), Path(folder, "out")
    study.write_text(STUDY.format(port=server.server_port, slots=SLOTS))
    tasks = (json.dumps({"input": f"Task {number}.", "target": "x"}) + "\n" for number in range(ROWS))
    Path(folder, "tasks.jsonl").write_text("".join(tasks))
    try:
        subprocess.run([sys.argv[1], "run", study, "--out", out], check=True)
    finally:
        smi.terminate()
    rows = [json.loads(line) for line in subprocess.check_output([sys.argv[1], "export", out]).splitlines()]

if any(row[name] is None for row in rows for name in ("peak_vram_bytes", "energy_joules")):
    sys.exit("some rows have no reading; the report above says why")
first, last = min(began for began, _ in calls), max(ended for _, ended in calls)
during = [reading for reading in readings if first <= reading[0] <= last]
joules = sum((after[0] - before[0]) * after[2] for before, after in itertools.pairwise(during))
figures = [
    ("peak bytes", max(row["peak_vram_bytes"] for row in rows), max(reading[1] for reading in during), 0.02),
    ("joules", sum(row["energy_joules"] for row in rows), joules, 0.10),
]
print(f"\n{torch.cuda.get_device_name(0)}, with {HELD_BYTES:,} bytes held, for {last - first:.1f} s")
for name, own, reference, _ in figures:
    print(f"{name}: rtinctl {own:,.0f}, nvidia-smi {reference:,.0f} ({own / reference - 1:+.1%})")
sys.exit(figures[0][1] < HELD_BYTES or any(abs(own / other - 1) > most for _, own, other, most in figures))
