from django.db import models


class MaskedString(models.Model):
    """A string that the owner chose to mask in everything that others see."""

    text = models.TextField(unique=True)
