from django.db import models

from sessions.core import config
from sessions.core.exclusion_rules import ExclusionRules
from sessions.models.fields import text_field
from sessions.models.imports import Installation


class Checkout(models.Model):
    """A distinct combination of directory, repository and remote that some session worked in."""

    digest = models.BigIntegerField(primary_key=True)  # of those values as recorded
    name = text_field()  # the repository's directory name
    repository = text_field()  # its canonical path; empty if unknown
    remote = text_field()  # normalized; a canonical path for a clone of a local repository
    directories = models.JSONField(default=list)  # as recorded, and with symlinks resolved
    project = text_field()  # unique to the repository's identity


def load_exclusion_rules() -> ExclusionRules:
    """Return the rules of `exclude_projects`, extended to the known clones of the repositories that they match."""
    rules = ExclusionRules(config.load_options().exclude_projects)
    if not rules:
        return rules
    # An identity that an import recorded under since-removed entries is kept until the next import.
    rules.identities.update(Installation.objects.values_list("excluded_repositories", flat=True).get())
    checkouts = list(Checkout.objects.values_list("project", "name", "remote", "repository"))
    projects = {project for project, *names, repository in checkouts if rules.matches([project, *names], [repository])}
    for project, _, remote, repository in checkouts:
        if project in projects:
            rules.identities.update(filter(None, (remote, repository)))
    return rules
