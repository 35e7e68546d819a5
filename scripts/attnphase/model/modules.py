"""A released name of `family.modules`."""

from attnphase.family.modules import Student, Teacher, attention

__all__ = ["Student", "Teacher", "attention"]
