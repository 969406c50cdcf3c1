"""A cron line as Argo reads it. Its parser knows fewer forms than the one that checks the specs."""

import re

from croniter import croniter

from propensity.specs.errors import InputError
from propensity.store.layout import COMPANY_FILE

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
# Each field's range in Argo, and the names of its values.
FIELDS = ((range(60), ()), (range(24), ()), (range(1, 32), ()), (range(1, 13), MONTHS), (range(7), WEEKDAYS))


def argo_schedule(line: str) -> str:
    """A field that Argo would refuse, such as 7 for Sunday or the hours 22-2, is written out as a list."""
    line = line.lower()
    if line.startswith("@"):
        return line
    fields = []
    for field, listed, (values, names) in zip(line.split(), croniter(line).expanded, FIELDS, strict=True):
        in_numbers = field
        for number, name in zip(values, names, strict=False):
            in_numbers = in_numbers.replace(name, str(number))
        if re.search(r"[a-z#]", in_numbers):
            raise InputError(
                f'{COMPANY_FILE}: Argo cannot read "{field.upper()}" in the schedule "{line.upper()}" under `deploy:`. '
                'Use numbers, names, lists, ranges and steps, as in "0 6 1 * *" for the first of each month.'
            )
        is_readable = all(_argo_reads(part, values) for part in in_numbers.split(","))
        fields.append(field if is_readable else ",".join(map(str, listed)))
    return " ".join(fields)


def _argo_reads(part: str, values: range) -> bool:
    match = re.fullmatch(r"(?:[*?]|(\d+)(?:-(\d+))?)(?:/\d+)?", part, re.ASCII)
    if not match:
        return False
    ends = [int(end) for end in match.groups() if end]
    return ends == sorted(ends) and all(end in values for end in ends)
