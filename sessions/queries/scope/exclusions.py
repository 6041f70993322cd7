"""Which stored sessions `exclude_projects` hides from everyone but the owner."""

from django.db.models import Exists, OuterRef, Q

from sessions.core.ids import parse_ancestor_path
from sessions.models import Checkout, Feature, FeatureMention, Session
from sessions.models.projects import load_exclusion_rules


def build_exclusion_filter() -> Q:
    """Match the excluded sessions and their descendants, which inherit titles and prompts. Empty if there are none."""
    rules = load_exclusion_rules()
    checkouts = Checkout.objects.values_list("pk", "project", "remote", "repository", "directories") if rules else ()
    projects = {
        pk: project
        for pk, project, remote, repository, directories in checkouts
        if rules.matches((project, remote), (repository, *directories))
    }
    if not projects:
        return Q()
    # A placeholder has no checkout, and takes its project's name from a child.
    condition = Q(checkout_id__in=projects) | Q(placeholder=True, project__in=set(projects.values()))
    matching = Session.objects.filter(condition)
    matching_ids = set(matching.values_list("pk", flat=True))
    relatives = Session.objects.filter(root_id__in=matching.values("root_id")).exclude(condition)
    return condition | Q(
        pk__in=[
            pk
            for pk, path in relatives.values_list("pk", "path")
            if not matching_ids.isdisjoint(parse_ancestor_path(path))
        ]
    )


def list_features_titled_by(sessions: Q) -> set[str]:
    """Return the keys of the features whose derived title may come from a prompt of one of `sessions`."""
    mentions = FeatureMention.objects.filter(
        feature=OuterRef("key"),
        session__in=Session.objects.filter(sessions),
        session__started_at__lte=OuterRef("titled_at"),
        session__ended_at__gte=OuterRef("titled_at"),
    )
    return set(Feature.objects.filter(Exists(mentions)).values_list("key", flat=True))
