/* The floor: the hooks that any scheduler tracer needs, doing nothing. */
#define SEC(name) __attribute__((section(name), used))

SEC("tp_btf/sched_switch") int on_switch(void *ctx) {
    return 0;
}

SEC("tp_btf/sched_wakeup") int on_wakeup(void *ctx) {
    return 0;
}

SEC("tp_btf/sched_wakeup_new") int on_wakeup_new(void *ctx) {
    return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
