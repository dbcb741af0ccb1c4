"""Prints a Perfetto trace as JSON, by Perfetto's own schema. Fails if a field is not in it."""

import base64
import json
import sys
from pathlib import Path

from google.protobuf.json_format import MessageToDict  # type: ignore
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace  # type: ignore

trace = Trace.FromString(Path(sys.argv[1]).read_bytes())
size = trace.ByteSize()
trace.DiscardUnknownFields()
if trace.ByteSize() != size:
    sys.exit("the trace has fields that Perfetto's schema lacks")
decoded = MessageToDict(trace, preserving_proto_field_name=True)
# The schema has these names as bytes, which would be printed in base64.
for packet in decoded["packet"]:
    for name in packet.get("interned_data", {}).get("function_names", []):
        name["str"] = base64.b64decode(name["str"]).decode()
print(json.dumps(decoded))
