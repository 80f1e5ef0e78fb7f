"""What exists, and what each name means. All of it comes from the signatures, the docstrings and the built values."""

lazy from optlab.catalog.descriptions import Description, describe
lazy from optlab.catalog.listing import Name, names

__all__ = ["Description", "Name", "describe", "names"]
