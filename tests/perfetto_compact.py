"""perfetto_compact.py IN OUT plain|zlib|drop

Rewrites a trace with its switches and wakings in the compact form, as Perfetto records them.
`zlib` also compresses the packets, and `drop` leaves one out, as a full buffer does.
"""

import sys
import zlib
from pathlib import Path
from typing import Any

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace  # type: ignore


def make_compact(bundle: Any) -> None:
    compact = bundle.compact_sched
    others = []

    def index_of(name: str) -> int:
        if name not in compact.intern_table:
            compact.intern_table.append(name)
        return list(compact.intern_table).index(name)

    for event in bundle.event:
        if event.HasField("sched_switch"):
            switch = event.sched_switch
            compact.switch_timestamp.append(event.timestamp - sum(compact.switch_timestamp))
            compact.switch_prev_state.append(switch.prev_state)
            compact.switch_next_pid.append(switch.next_pid)
            compact.switch_next_prio.append(switch.next_prio)
            compact.switch_next_comm_index.append(index_of(switch.next_comm))
        elif event.HasField("sched_waking"):
            waking = event.sched_waking
            compact.waking_timestamp.append(event.timestamp - sum(compact.waking_timestamp))
            compact.waking_pid.append(waking.pid)
            compact.waking_target_cpu.append(waking.target_cpu)
            compact.waking_prio.append(waking.prio)
            compact.waking_comm_index.append(index_of(waking.comm))
            compact.waking_common_flags.append(event.common_flags)
        else:
            others.append(event.SerializeToString())
    del bundle.event[:]
    for other in others:
        bundle.event.add().ParseFromString(other)


source, destination, option = sys.argv[1:]
trace = Trace()
trace.packet.add().clock_snapshot.clocks.add(clock_id=6, timestamp=1)
for packet in Trace.FromString(Path(source).read_bytes()).packet:
    if packet.HasField("ftrace_events"):
        make_compact(packet.ftrace_events)
        trace.packet.append(packet)

if option == "drop":
    del trace.packet[3]
    trace.packet[3].previous_packet_dropped = 1
elif option == "zlib":
    packed = zlib.compress(trace.SerializeToString())
    trace = Trace()
    trace.packet.add().compressed_packets = packed
Path(destination).write_bytes(trace.SerializeToString())
