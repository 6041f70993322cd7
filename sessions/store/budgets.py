"""Setting and removing budgets."""

import re
from decimal import Decimal

from django.db import transaction
from django.db.models import Q

from sessions.core.cost import NANODOLLARS_PER_DOLLAR
from sessions.models import Budget, Checkout
from sessions.models.features import list_member_keys
from sessions.store.db import revisions
from sessions.store.edits import InvalidEditError

MAX_BUDGET_COUNT = 200
MAX_DOLLARS = 10**9
# A comma only groups thousands: "12,50" is rejected, since it could be read as 1,250.
AMOUNT = re.compile(r"\$?\s*((?:[1-9]\d{0,2}(?:,\d{3}){1,3}|\d{0,10})(?:\.\d{1,2})?)", re.ASCII)


def parse_amount(text: str) -> int:
    """Convert dollars, as in `50`, `$12.50` or `1,000`, to nanodollars."""
    match = AMOUNT.fullmatch(text.strip())
    dollars = Decimal(match[1].replace(",", "") or 0) if match else 0
    if not 0 < dollars <= MAX_DOLLARS:
        raise InvalidEditError(f"A budget is an amount in US dollars from 0.01 to {MAX_DOLLARS:,}, as in 50 or 12.50")
    return int(dollars * NANODOLLARS_PER_DOLLAR)


@transaction.atomic
def save_budget(period: str, dimension: str, name: str, *, amount: int, time_zone: str) -> int:
    """Create the budget, or replace the one for the same `period` and subject. Return its id."""
    revisions.reserve_revision()
    checkouts = Checkout.objects.filter(project=name) if dimension == "project" else Checkout.objects.none()
    checkout_ids = list(checkouts.values_list("pk", flat=True))
    names = list_member_keys(name) if dimension == "feature" else [name]
    budgets = Budget.objects.filter(
        Q(name__in=names) | Q(checkout__in=checkout_ids), period=period, dimension=dimension
    )
    budget = budgets.first() or Budget(period=period, dimension=dimension)
    if not budget.pk and Budget.objects.count() >= MAX_BUDGET_COUNT:
        raise InvalidEditError(f"There can be at most {MAX_BUDGET_COUNT} budgets")
    budget.name, budget.amount, budget.time_zone = name, amount, time_zone
    budget.checkout_id = min(checkout_ids, default=None)
    budget.save()
    revisions.increment_revision()
    return budget.pk


def delete_budget(budget_id: int) -> None:
    Budget.objects.filter(pk=budget_id).delete()
    revisions.increment_revision()
