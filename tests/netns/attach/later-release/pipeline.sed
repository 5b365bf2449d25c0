# A compatible release: one more reason, one more map, and code that uses both.
/^    X(.*, XDP_[A-Z]*)$/s/$/ X(LATER, "xdp_dropped_later", XDP_DROP)/
/^char licence/a struct { __uint(type, BPF_MAP_TYPE_ARRAY); __uint(max_entries, 1); \
    __type(key, __u32); __type(value, __u64); } later SEC(".maps");
/^    return verdict(/i if (packet.destination.port == 7 && bpf_map_lookup_elem(&later, &(__u32){0})) { \
reason = REASON_LATER; }
