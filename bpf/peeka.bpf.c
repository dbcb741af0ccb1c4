/* The one BPF object. User space loads only the programs that a report needs. */
#include "collections.h"
#include "listing.h"
#include "stacks.h"
#include "switch.h"
#include "wake.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";
