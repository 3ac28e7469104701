"""From a target to draws: pilot, frozen plan, annealing, then NUTS."""
