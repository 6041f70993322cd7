"""The pages of what shipped: a commit, a pull request, a subtree's changes and a file's blame."""

from django.http import HttpResponse
from django.views.decorators.http import require_safe

from sessions.queries import parameters
from sessions.queries.commits import attribution, blame, changes
from sessions.queries.scope.base import Scope
from sessions.queries.sessions.lookup import find_session
from sessions.web.auth.middleware import Request, allow_roles, is_api_request
from sessions.web.auth.viewer import OWNER_ROLES
from sessions.web.pages.reports import make_report_view, render_report


@make_report_view("commit.html")
def show_commit(request: Request, scope: Scope, sha: str) -> attribution.CommitReport:
    return attribution.build_commit_report(scope, sha)


@make_report_view("pull_request.html")
def show_pull_request(request: Request, scope: Scope, number: int) -> attribution.PullRequestReport:
    return attribution.build_pull_request_report(scope, number, parameters.parse_text(request.GET, "repository"))


@make_report_view("changes.html")
def show_changes(request: Request, scope: Scope, ref: str) -> changes.ChangeReport:
    path = parameters.parse_text(request.GET, "path", 5000, collapse_whitespace=False)
    page_number, is_preview = parameters.parse_page(request.GET), not is_api_request(request)
    return changes.build_change_report(scope, find_session(scope, ref), path, page_number, is_preview=is_preview)


@allow_roles(OWNER_ROLES)
@require_safe
def show_blame(request: Request) -> HttpResponse:
    path = parameters.parse_text(request.GET, "path", 5000, collapse_whitespace=False)
    report = blame.build_project_blame(request.viewer.scope, parameters.parse_text(request.GET, "project"), path)
    return render_report("blame.html", request, report)
