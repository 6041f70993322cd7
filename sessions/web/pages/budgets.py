"""The page that lists and edits budgets."""

from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from sessions.queries.reports import budgets
from sessions.queries.scope.base import Scope
from sessions.store.budgets import delete_budget, parse_amount, save_budget
from sessions.web.auth.middleware import Request, allow_roles, render_error
from sessions.web.auth.viewer import ADMIN_ROLES
from sessions.web.forms import BudgetForm
from sessions.web.pages.reports import make_report_view
from sessions.web.parameters import get_time_zone


@make_report_view("budgets.html")
def show_budgets(request: Request, scope: Scope) -> budgets.BudgetReport:
    return budgets.build_budget_report(scope)


@allow_roles(ADMIN_ROLES)
@require_POST
def set_budget(request: Request) -> HttpResponse:
    form = BudgetForm(request.POST)
    if not form.is_valid():
        return render_error(request, 400, "Choose a period, and what the budget is for")
    dimension, name = form.cleaned_data["subject"]
    save_budget(
        form.cleaned_data["period"],
        dimension,
        dimension and budgets.find_subject(request.viewer.scope, dimension, name),
        amount=parse_amount(form.cleaned_data["amount"]),
        time_zone=str(get_time_zone(request) or ""),
    )
    return redirect(reverse("budgets"))


@allow_roles(ADMIN_ROLES)
@require_POST
def remove_budget(request: Request, budget_id: int) -> HttpResponse:
    if budget_id not in (budget.pk for budget in budgets.list_budgets(request.viewer.scope)):
        raise Http404
    delete_budget(budget_id)
    return redirect(reverse("budgets"))
