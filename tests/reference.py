"""The rules of time, one row at a time and as plainly as they can be written."""

import calendar
from datetime import datetime, time, timedelta
from itertools import combinations
from types import SimpleNamespace


def refund_times(lines):
    """Each sale's time, campaign and when it was refunded. Lines are (time, amount, campaign)."""
    sales, parts = [], []
    for at, amount, campaign in sorted(lines, key=lambda line: (line[0], line[1] < 0, abs(line[1]), line[2] or "~")):
        if amount >= 0:
            sales.append(SimpleNamespace(at=at, price=amount, campaign=campaign, paired=False, refunded=datetime.max))
        elif unpaired := [sale for sale in sales if sale.price == -amount and not sale.paired]:
            unpaired[-1].paired = True
            unpaired[-1].refunded = min(unpaired[-1].refunded, at)
        else:
            parts.append(SimpleNamespace(at=at, amount=-amount))
            void_by_parts(sales, parts)
    return sales


def void_by_parts(sales, parts):
    runs = [parts[-size:] for size in range(2, len(parts) + 1)]
    mixed = [[*some, parts[-1]] for size in (1, 2, 3) for some in combinations(parts[-5:-1], size)]
    for chosen in runs + mixed:
        for sale in reversed(sales):
            adds_up = sale.price == sum(part.amount for part in chosen)
            if adds_up and sale.at <= chosen[0].at and sale.refunded == datetime.max:
                sale.refunded = parts[-1].at
                parts[:] = [part for part in parts if not any(part is used for used in chosen)]
                return


def labels(contacts, purchases, days, repeat_after, through, timed):
    """Sorted (customer, date, channel, label).

    Contacts are (customer, time, channel, campaign, last day), and purchases (customer, time, amount, campaign).
    """

    def before(moment, at):
        return moment <= at if timed else moment < at

    def holds(window, sale):
        return not before(sale.at, window.at) and sale.at <= window.closes

    rows = []
    for customer in {contact[0] for contact in contacts}:
        sales = refund_times([line[1:] for line in purchases if line[0] == customer])
        sent = []
        for who, at, channel, campaign, until in contacts:
            closes = datetime.combine(until, time.max if timed else time()) if until else at + timedelta(days=days)
            if who == customer and closes >= at:
                sent.append(SimpleNamespace(at=at, channel=channel, campaign=campaign or "", closes=closes))
        windows = []
        for contact in sorted(sent, key=lambda one: (one.at, one.campaign, one.channel, one.at - one.closes)):
            owned = [sale for sale in sales if before(sale.at, contact.at) and not before(sale.refunded, contact.at)]
            if any(repeat_after is None or (contact.at.date() - sale.at.date()).days < repeat_after for sale in owned):
                continue
            if not any(window.campaign == contact.campaign and contact.at <= window.closes for window in windows):
                windows.append(contact)
        responded = []
        for sale in sales:
            claimants = [
                window for window in windows if holds(window, sale) and sale.campaign in (None, window.campaign)
            ]
            if claimants and sale.refunded > claimants[0].closes:
                responded.append(claimants[0])
        for window in windows:
            if window.closes.date() <= through:
                rows.append((customer, window.at.date(), window.channel, int(window in responded)))
    return sorted(rows)


def usable(dated, months, days, run_day):
    year, month = divmod(dated.year * 12 + dated.month - 1 + months, 12)
    day = dated.replace(year, month + 1, min(dated.day, calendar.monthrange(year, month + 1)[1])) + timedelta(days)
    while run_day is not None and day.isoweekday() != run_day:
        day += timedelta(1)
    return day


def snapshot_value(rows, customer, day, months, days, run_day):
    """Rows are (customer, date, value), in a table that is published weekly."""
    published = sorted({dated for _, dated, _ in rows if usable(dated, months, days, run_day) <= day})
    if not published:
        return None
    period = 7 if run_day or len(published) > 1 else 31
    if (day - usable(published[-1], months, days, run_day)).days > 3 * period:
        return None
    return next((value for who, dated, value in rows if who == customer and dated == published[-1]), None)


def recent(events, customer, day, days):
    start = datetime.combine(day, time())
    return [amount for who, at, amount, *_ in events if who == customer and start - timedelta(days) <= at < start]
