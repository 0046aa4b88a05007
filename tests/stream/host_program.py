"""One of two hosts: `host_program.py ADDRESS HOST`. Saves sums, and prints errors."""

import itertools
import json
import sys

import jax
import numpy as np

import jaxsparse as js

address, host = sys.argv[1], int(sys.argv[2])
jax.distributed.initialize(
    address, 2, host, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
labels = np.load("labels.npy")
endless = itertools.repeat(labels[:10])
cases = {
    "ragged": (np.split(labels, [70_001])[host], {"checkpoint": "run"}),
    "missing": ([endless, "absent.npy"][host], {}),
    "nan": ([[1.0, np.nan], [2.0]][host], {}),
    "twice": (labels[:1000], {}),
    "orders": (labels[host:1000], {"order": 4 + host}),
    "nothing": ([], {}),
    "empty": ([[], "table.csv"][host], {"column": ["a", "b"]}),
}
report = {}
for name, (source, options) in cases.items():
    try:
        js.save(f"{name}{host}.sums", js.accumulate(source, all_hosts=True, **options))
    except (ValueError, OSError) as error:
        report[name] = str(error)
print(json.dumps({**report, "names": js.load(f"empty{host}.sums").names}))
