"""The plans and the annealing's state that formats 1 and 2 hold."""

from typing import Any

from gibbspost.sampling.plan import Arrays


def upgraded_plan(fields: dict[str, Any]) -> dict[str, Any]:
    """The stored fields of a sweep's plan."""
    return fields


def upgraded_sections(sections: dict[str, Arrays]) -> dict[str, Arrays]:
    """The sections of a checkpoint."""
    return sections
