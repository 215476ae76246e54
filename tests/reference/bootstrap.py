"""Prints a table of differences and its 78-cell bootstrap intervals by NumPy, for the statistics' test.

    python tests/reference/bootstrap.py > tests/reference/bootstrap.json

Needs `numpy`.
"""

import json

import numpy as np

CELLS, TASKS, SIZES, ITERATIONS = 78, 10, 3, 200_000

random = np.random.default_rng(1)
ease = random.beta(2, 2, (CELLS, 1, 1)) * random.uniform(0.5, 1, (CELLS, TASKS, 1))
harm = random.uniform(0.5, 1.3, (CELLS, 1, 1))
full, retrieved = ((random.random((CELLS, TASKS, SIZES)) < chance).sum(axis=2) for chance in (ease, ease * harm))
differences = (retrieved - full) / SIZES

means = sum(cell[random.integers(TASKS, size=(ITERATIONS, TASKS))].mean(axis=1) for cell in differences) / CELLS
plain = np.percentile(means, [2.5, 97.5])
widened = differences.mean() + (plain - differences.mean()) * np.sqrt(TASKS / (TASKS - 1))
thirds = (retrieved - full).ravel().tolist()
print(json.dumps({"numpy": np.__version__, "thirds": thirds, "plain": plain.tolist(), "widened": widened.tolist()}))
