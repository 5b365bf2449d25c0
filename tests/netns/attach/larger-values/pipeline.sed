# Larger values in the map `counters`, by a build that forgot to raise the version.
/^struct tally {/a __u64 more;
