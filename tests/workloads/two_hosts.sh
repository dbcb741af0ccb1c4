#!/bin/sh
# two_hosts.sh SERVICES MILLISECONDS [RATE] becomes the client of `services`, whose server takes that
# long and is in another network namespace. RATE limits the link. Run it under `unshare --net`.
set -eu
PATH=$PATH:/usr/sbin
setpriv --pdeathsig KILL unshare --net "$1" server "$2" &
server=$!
until [ "$(readlink "/proc/$server/ns/net")" != "$(readlink /proc/self/ns/net)" ]; do
    sleep 0.01
done
ip link add near type veth peer name far netns "$server"
ip address add 10.77.0.1/24 dev near
ip link set near up
nsenter --target "$server" --net sh -c 'ip address add 10.77.0.2/24 dev far && ip link set far up'
[ $# -lt 3 ] || tc qdisc add dev near root tbf rate "$3" burst 1400 limit 100000
exec "$1" client
