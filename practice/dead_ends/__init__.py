"""Wrong ideas, for the playbooks that are races."""
