#!/bin/sh
# What scripts/test-dist runs in a guest that has only busybox and the static peeka.
set -eux
cd /tmp
test -z "$(find / -xdev -name '*.so*')"

peeka sched lat -- sleep 0.2 | grep sleep
peeka sched record -o capture -- sleep 0.2
peeka sched timehist -i capture --comm sleep | grep sleep
peeka offcpu --format folded -- sleep 0.5 | grep 'do_nanosleep'
peeka why -- sleep 0.5 | grep 'No finding'
peeka watch --dir incidents -- sleep 0.5
peeka serve -- wget -qO page http://127.0.0.1:9733/metrics
grep '^peeka_switches_total' page
