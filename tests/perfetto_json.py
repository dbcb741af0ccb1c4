"""Prints a Perfetto trace as JSON, by Perfetto's own schema. Fails if a field is not in it."""

import sys
from pathlib import Path

from google.protobuf.json_format import MessageToJson  # type: ignore
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace  # type: ignore

trace = Trace.FromString(Path(sys.argv[1]).read_bytes())
size = trace.ByteSize()
trace.DiscardUnknownFields()
if trace.ByteSize() != size:
    sys.exit("the trace has fields that Perfetto's schema lacks")
print(MessageToJson(trace, preserving_proto_field_name=True))
