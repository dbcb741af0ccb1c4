"""Prints a Perfetto trace as JSON, by Perfetto's own schema. Fails if a field differs from it."""

import base64
import json
import sys
from pathlib import Path

from google.protobuf.json_format import MessageToDict  # type: ignore
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace  # type: ignore

written = Path(sys.argv[1]).read_bytes()
trace = Trace.FromString(written)
trace.DiscardUnknownFields()
# This library also accepts numbers that are wrongly packed, which Perfetto's viewer does not.
if trace.ByteSize() != len(written):
    sys.exit("the trace has fields that Perfetto's schema lacks, or packs otherwise")
decoded = MessageToDict(trace, preserving_proto_field_name=True)
# The schema has these names as bytes, which would be printed in base64.
for packet in decoded["packet"]:
    for kind in ("function_names", "debug_annotation_string_values"):
        for name in packet.get("interned_data", {}).get(kind, []):
            name["str"] = base64.b64decode(name["str"]).decode()
print(json.dumps(decoded))
