"""Pure planners: from the desired and the observed state to the next step. No I/O and no clock."""
