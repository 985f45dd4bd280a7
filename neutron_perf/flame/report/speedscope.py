"""Profiles in the file format of speedscope, with every frame and line."""

import json
from collections.abc import Mapping

from neutron_perf.flame.samples import Numbering, Profile
from neutron_perf.traces.frames import Frame

SPEEDSCOPE_FILE = "speedscope.json"


def speedscope(profiles: Mapping[str, Profile]) -> bytes:
    frames: Numbering[Frame] = Numbering()
    sampled = [
        {
            "type": "sampled",
            "name": name,
            "unit": "microseconds",
            "startValue": 0,
            "endValue": profile.time_us.total(),
            "samples": [[frames[frame] for frame in stack] for stack in profile.time_us],
            "weights": list(profile.time_us.values()),
        }
        for name, profile in profiles.items()
    ]
    document = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": "neutron-perf",
        "profiles": sampled,
        "shared": {
            "frames": [{"name": f.function, "file": f.file, "line": f.line} for f in frames]
        },
    }
    return json.dumps(document, separators=(",", ":")).encode()
