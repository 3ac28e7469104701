"""The verbs. They check options, fit what the prior needs, and pass arrays down."""
