"""From a spec to a plan, from a plan to rounds of runs, and from runs to packs."""
