"""What a model file of an earlier format lacks, made up so that the model reads and answers as it did."""

from typing import Any


def migrate(facts: dict[str, Any], version: int) -> None:
    if version < 2:
        _remember_columns(facts["options"], facts["vocabularies"])
        if facts["task"] == "table":  # It took 50% for 50, and knew no dates.
            added = {"dates": [], "percentages": [], "amounts": [], "notation": ["", None, None, 1]}
            facts["vocabularies"]["layout"] |= added
        facts.pop("sources", None)  # These digests turned on the names of plait's own classes.


def _remember_columns(options: dict[str, Any], config: dict[str, Any]) -> None:
    """Format 1 has only the columns that the user named."""
    given = {role: options[role] for role in ("text", "label") if options.get(role)}
    names = {role: name for role, name in given.items() if not name.isdecimal()}
    places = {role: int(name) - 1 for role, name in given.items() if name.isdecimal()}
    config["columns_read"] = {"names": names, "places": places, "width": 0}
