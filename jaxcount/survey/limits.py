"""The largest input that is accepted: far above real surveys, and checked before the costly work."""

from jaxcount.errors import InputError

FILE_BYTES = 2_000_000_000
UNZIPPED_BYTES = 1_000_000_000  # of a spreadsheet or an R file
RESPONDENTS = 5_000_000
GROUPS = 1_000
FACTOR_GROUPS = 100  # every draw of every pair's correlation is kept
CELLS = 250_000_000
DRAWN_CELLS = 1_000_000_000  # draws × cells, for ArviZ
COLUMNS = 50_000
ANSWER = 1_000_000
RANGE_END = 10_000
COVARIATE_COLUMNS = 200
CATEGORY_LEVELS = 100
PROFILE_ROWS = 5_000_000
WAVES = 100
DOMAINS = 1_000
MEMBERS = 100_000


def require_within(found: int, limit: int, what: str, source: str) -> None:
    if found > limit:
        raise InputError(f"{source}: {found:,} {what} is over the limit of {limit:,}. Split the input, or trim it.")


def require_table_within(respondents: int, groups: int, source: str) -> None:
    require_within(respondents, RESPONDENTS, "respondents", source)
    require_within(groups, GROUPS, "groups", source)
    require_within(respondents * groups, CELLS, "answers", source)
